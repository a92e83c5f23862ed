#include "daemon/server.h"

#include <glib-unix.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/request.h"
#include "daemon/service/labels.h"
#include "daemon/stream.h"

/* How long a client that does not read can hold up the daemon's exit. */
#define LAST_FLUSH_MS 2000
#define ACCEPT_PAUSE_MS 100
/* Clients beyond the limit, so that root can still see what is wrong. */
#define ROOT_RESERVE 4

static void session_free(struct session *session)
{
    session->server->sessions = g_list_remove(session->server->sessions, session);
    stream_free(session->stream);
    connection_free(session->connection);
    g_free(session);
}

static void on_request(json_t *request, void *session)
{
    request_handle(session, request);
}

static void on_drained(void *context)
{
    stream_drained(((struct session *)context)->stream);
}

static void on_closed(void *context)
{
    struct session *session = context;
    struct server *server = session->server;
    session_free(session);
    if (server->config->private_fd >= 0)
        server_stop(server);
    server_check_stopped(server);
}

static void turn_away(struct server *server, int fd)
{
    g_autoptr(GError) error = NULL;
    request_refuse(&error, PROTOCOL_ERROR_LIMIT,
                   "profd has %u clients already (max-clients in profd.conf)",
                   server->config->max_clients);
    g_autoptr(GBytes) line = message_to_line(protocol_error_to_json(error));
    send(fd, g_bytes_get_data(line, NULL), g_bytes_get_size(line), MSG_DONTWAIT | MSG_NOSIGNAL);
    close(fd);
    server->refused_clients++;
}

void server_add_client(struct server *server, int fd)
{
    static const struct connection_handlers handlers = {on_request, on_drained, on_closed};
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    if (g_list_length(server->sessions) >=
        server->config->max_clients + (peer.uid == 0 ? ROOT_RESERVE : 0)) {
        turn_away(server, fd);
        return;
    }
    struct session *session = g_new(struct session, 1);
    *session = (struct session){.server = server, .peer = peer};
    session->connection = connection_new(fd, server->config, &handlers, session);
    server->sessions = g_list_prepend(server->sessions, session);
}

struct stream_counts server_count_streams(const struct server *server)
{
    struct stream_counts counts = {0};
    for (GList *link = server->sessions; link; link = link->next) {
        const struct stream *stream = ((struct session *)link->data)->stream;
        counts.attachments += stream_job(stream) != NULL;
        counts.queries += stream_is_replaying(stream);
    }
    return counts;
}

static gboolean watch_listener(void *context);

static gboolean on_knock(int listener, GIOCondition ready G_GNUC_UNUSED, void *context)
{
    struct server *server = context;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0)
        server_add_client(server, fd);
    if (fd >= 0 || (errno != EMFILE && errno != ENFILE))
        return G_SOURCE_CONTINUE;
    /* The listener stays readable, and would keep the loop spinning. */
    server->accept_watch = g_timeout_add(ACCEPT_PAUSE_MS, watch_listener, server);
    return G_SOURCE_REMOVE;
}

static gboolean watch_listener(void *context)
{
    struct server *server = context;
    server->accept_watch = g_unix_fd_add(server->listener, G_IO_IN, on_knock, server);
    return G_SOURCE_REMOVE;
}

/* The CPU profile is worth having without the other. */
static bool start_continuous(struct server *server, GError **error)
{
    const struct config *config = server->config;
    if (!continuous_start(&server->continuous[PROFILE_CPU], server, PROFILE_CPU, error))
        return false;
    g_message("sampling %s at %u Hz", config->cgroup ? config->cgroup : "the whole machine",
              config->frequency);

    g_autoptr(GError) failure = NULL;
    struct continuous *off_cpu = &server->continuous[PROFILE_OFF_CPU];
    if (config->off_cpu && !continuous_start(off_cpu, server, PROFILE_OFF_CPU, &failure)) {
        off_cpu->problem = g_strconcat("there is no off-CPU profile: ", failure->message, NULL);
        g_warning("%s", off_cpu->problem);
    }
    return true;
}

struct server *server_new(struct config *config, struct pipeline *pipeline,
                          const struct server_resources *resources, GError **error)
{
    struct server *server = g_new(struct server, 1);
    *server = (struct server){.config = config,
                              .pipeline = pipeline,
                              .loop = g_main_loop_new(NULL, false),
                              .start_us = g_get_monotonic_time(),
                              .history = resources->history,
                              .history_error = resources->history_error,
                              .listener = resources->listener};
    labels_set_kubelet_log_dir(config->kubelet_log_dir);
    if (config->continuous && !start_continuous(server, error)) {
        server_free(server);
        return NULL;
    }
    upkeep_start(&server->upkeep, server);
    if (server->listener >= 0)
        watch_listener(server);
    return server;
}

void server_free(struct server *server)
{
    while (server->sessions)
        session_free(server->sessions->data);
    for (size_t kind = 0; kind < G_N_ELEMENTS(server->continuous); kind++)
        continuous_clear(&server->continuous[kind]);
    upkeep_stop(&server->upkeep);
    g_clear_handle_id(&server->accept_watch, g_source_remove);
    g_clear_handle_id(&server->stop_timer, g_source_remove);
    g_main_loop_unref(server->loop);
    g_free(server->reload_problem);
    g_free(server);
}

static void apply_settings(struct server *server)
{
    labels_set_kubelet_log_dir(server->config->kubelet_log_dir);
    upkeep_reset_budget(&server->upkeep);
    for (size_t kind = 0; kind < G_N_ELEMENTS(server->continuous); kind++) {
        struct continuous *continuous = &server->continuous[kind];
        continuous->delivered_us = g_get_monotonic_time();
        if (continuous->tap)
            tap_set_interval(continuous->tap, server->config->interval_ms);
    }
}

void server_reload(struct server *server)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GString) unchanged = g_string_new(NULL);
    g_clear_pointer(&server->reload_problem, g_free);
    if (config_reload(server->config, unchanged, &error)) {
        apply_settings(server);
        g_message("the settings are reloaded");
    } else {
        server->reload_problem = g_strconcat(error->message, "; the old settings stay", NULL);
    }
    if (unchanged->len)
        server->reload_problem = g_strconcat("only a restart can change ", unchanged->str, NULL);
    if (server->reload_problem)
        g_warning("%s", server->reload_problem);
}

void server_stop(struct server *server)
{
    if (server->stopping)
        return;
    server->stopping = true;
    if (server->config->private_fd < 0)
        sd_notify(false, "STOPPING=1");
    g_clear_handle_id(&server->accept_watch, g_source_remove);
    for (size_t kind = 0; kind < G_N_ELEMENTS(server->continuous); kind++)
        if (server->continuous[kind].feed)
            feed_finish(server->continuous[kind].feed);
    for (GList *link = server->sessions; link; link = link->next) {
        struct session *session = link->data;
        connection_stop_reading(session->connection);
        if (session->stream)
            stream_shut_down(session->stream);
    }
    server_check_stopped(server);
}

static gboolean give_up_flushing(void *context)
{
    struct server *server = context;
    server->stop_timer = 0;
    g_main_loop_quit(server->loop);
    return G_SOURCE_REMOVE;
}

void server_check_stopped(struct server *server)
{
    if (!server->stopping)
        return;
    for (size_t kind = 0; kind < G_N_ELEMENTS(server->continuous); kind++)
        if (server->continuous[kind].tap)
            return;
    for (GList *link = server->sessions; link; link = link->next)
        if (((struct session *)link->data)->stream)
            return;
    if (!server->sessions)
        g_main_loop_quit(server->loop);
    else if (!server->stop_timer)
        server->stop_timer = g_timeout_add(LAST_FLUSH_MS, give_up_flushing, server);
}
