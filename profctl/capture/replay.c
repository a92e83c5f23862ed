#include "profctl/capture/replay.h"

#include "proto/profile_json.h"
#include "proto/protocol.h"

struct link *replay_open(int fd, const char *sysroot, const char *debug_dir, GError **error)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    if (sysroot)
        g_strv_builder_add_many(builder, "--sysroot", sysroot, NULL);
    if (debug_dir)
        g_strv_builder_add_many(builder, "--debug-dir", debug_dir, NULL);
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    return link_open_reading(fd, (const char *const *)arguments, error);
}

struct profile *replay_receive(struct link *link, GError **error)
{
    if (!client_send(link->client, json_pack("{ss}", "op", "replay"), error))
        return NULL;
    for (;;) {
        json_auto_t *reply = link_receive(link, error);
        if (!reply || !g_str_equal(protocol_type(reply), "note"))
            return reply ? profile_from_json(reply, error) : NULL;
        cli_note("%s", json_string_value(json_object_get(reply, "message")));
    }
}
