#include "daemon/inspection.h"

#include <unistd.h>

#include "daemon/replay/replay.h"
#include "daemon/witness.h"
#include "proto/profile_json.h"
#include "proto/protocol.h"

static bool check_private(const struct session *session, GError **error)
{
    if (session->server->config->private_fd >= 0)
        return true;
    g_set_error(error, PROTOCOL_ERROR, PROTOCOL_ERROR_DENIED, "only a private daemon does that");
    return false;
}

bool inspection_replay(struct session *session, json_t *request G_GNUC_UNUSED, GError **error)
{
    if (!check_private(session, error))
        return false;
    const struct server *server = session->server;
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(Profile) profile =
        replay_run(server->pipeline, server->config, STDIN_FILENO, notes, error);
    if (!profile)
        return false;
    for (unsigned i = 0; i < notes->len; i++) {
        g_autofree char *message = g_utf8_make_valid(notes->pdata[i], -1);
        connection_send(session->connection,
                        json_pack("{ss ss}", "type", "note", "message", message));
    }
    connection_send(session->connection, profile_window_to_json(profile, 0, NULL, WINDOW_DETAIL));
    return true;
}

bool inspection_explain(struct session *session, json_t *request G_GNUC_UNUSED, GError **error)
{
    if (!check_private(session, error))
        return false;
    witness_start();
    json_t *remedies = json_object();
    for (enum verdict verdict = VERDICT_WHOLE + 1; verdict < VERDICT_COUNT; verdict++)
        json_object_set_new(remedies, verdict_name(verdict), json_string(verdict_remedy(verdict)));
    connection_send(session->connection,
                    json_pack("{ss so}", "type", "explaining", "remedies", remedies));
    return true;
}

bool inspection_steps(struct session *session, json_t *request, GError **error)
{
    if (!check_private(session, error))
        return false;
    const char *reason = json_string_value(json_object_get(request, "reason"));
    const char *function = json_string_value(json_object_get(request, "function"));
    json_t *steps = witness_recall(session->server->pipeline,
                                   reason ? reason : verdict_name(VERDICT_WHOLE), function);
    if (!steps) {
        g_set_error(error, PROTOCOL_ERROR, PROTOCOL_ERROR_NOT_FOUND, "no such sample was kept");
        return false;
    }
    connection_send(session->connection, json_pack("{ss so}", "type", "steps", "steps", steps));
    return true;
}
