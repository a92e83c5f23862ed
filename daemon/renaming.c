#include "daemon/renaming.h"

#include "daemon/request.h"
#include "daemon/sysroot.h"

static json_t *text_to_json(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text ? text : "", -1);
    return json_string(valid);
}

static void add_names(size_t index G_GNUC_UNUSED, const struct source_name *names, size_t depth,
                      void *all)
{
    json_t *frames = json_array();
    for (size_t i = 0; i < depth; i++)
        json_array_append_new(frames,
                              json_pack("[ooI]", text_to_json(names[i].function),
                                        text_to_json(names[i].file), (json_int_t)names[i].line));
    json_array_append_new(all, frames);
}

static bool read_lists(json_t *addresses, json_t *files, GArray *numbers, GPtrArray *paths)
{
    bool valid = json_is_array(addresses) && (!files || json_is_array(files));
    for (size_t i = 0; i < json_array_size(addresses); i++) {
        uint64_t address = json_integer_value(json_array_get(addresses, i));
        valid &= json_is_integer(json_array_get(addresses, i));
        g_array_append_val(numbers, address);
    }
    for (size_t i = 0; i < json_array_size(files); i++) {
        valid &= json_is_string(json_array_get(files, i));
        g_ptr_array_add(paths, (void *)json_string_value(json_array_get(files, i)));
    }
    g_ptr_array_add(paths, NULL);
    return valid;
}

bool request_name(struct session *session, json_t *request, GError **error)
{
    const struct server *server = session->server;
    g_autoptr(GArray) numbers = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    const char *path = NULL, *build_id = NULL;
    json_t *addresses = NULL, *files = NULL;
    const struct field fields[] = {
        {"path", FIELD_TEXT, &path, 0, 0},
        {"build_id", FIELD_TEXT, &build_id, 0, 0},
        {"addresses", FIELD_ANY, &addresses, 0, 0},
        {"files", FIELD_ANY, &files, 0, 0},
        {0},
    };
    if (server->config->private_fd < 0)
        return request_refuse(error, PROTOCOL_ERROR_DENIED,
                              "only a private profd opens files for its client");
    if (!request_read_fields(request, fields, error))
        return false;
    if (!path || !read_lists(addresses, files, numbers, paths))
        return request_refuse(
            error, PROTOCOL_ERROR_BAD_REQUEST,
            "name takes a path, a list of numbers as addresses, and a list of paths as files");

    json_t *names = json_array();
    struct dso *dso = sysroot_open_for_names(server->pipeline, server->config, path, build_id,
                                             (const char *const *)paths->pdata);
    if (dso)
        dso_namer_name(server->pipeline->dso_namer, dso, (const void *)numbers->data, numbers->len,
                       add_names, names);
    connection_send(session->connection,
                    json_pack("{ss sb so}", "type", "names", "found", dso != NULL, "names", names));
    dso_unref(dso);
    dso_cache_sweep(server->pipeline->cache);
    return true;
}
