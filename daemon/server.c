#include "daemon/server.h"

#include <glib-unix.h>
#include <sys/socket.h>

#include "collectors/descriptor.h"
#include "daemon/request.h"
#include "daemon/stream.h"

/* How long a client that does not read can hold up the daemon's exit. */
#define LAST_FLUSH_MS 2000
#define ACCEPT_PAUSE_MS 100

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

static void on_closed(void *context)
{
    struct session *session = context;
    struct server *server = session->server;
    session_free(session);
    if (server->config->private_fd >= 0)
        server_stop(server);
    server_check_stopped(server);
}

void server_add_client(struct server *server, int fd)
{
    static const struct connection_handlers handlers = {on_request, on_closed};
    struct session *session = g_new0(struct session, 1);
    session->server = server;
    session->connection = connection_new(fd, server->config->max_client_buffer, &handlers, session);
    server->sessions = g_list_prepend(server->sessions, session);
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

static void on_window(struct profile *window, bool last, void *context)
{
    struct server *server = context;
    profile_last_window(window)->seq = ++server->seq;
    streams_broadcast(server->sessions, window, last);
    if (last) {
        g_clear_pointer(&server->windows, tap_free);
        server_check_stopped(server);
    }
}

static bool start_continuous(struct server *server, GError **error)
{
    const struct config *config = server->config;
    struct job_options options = {
        .sampling = {.scope = config->cgroup ? SCOPE_CGROUP : SCOPE_MACHINE,
                     .cgroup = config->cgroup,
                     .frequency = config->frequency,
                     .bpf = config->bpf},
        .target = config->cgroup,
        .event = DEFAULT_EVENT,
    };
    event_spec_parse(options.event, &options.sampling.event, NULL);
    server->continuous = feed_new(server->pipeline, &options, error);
    if (!server->continuous)
        return false;
    server->windows =
        tap_new(server->continuous, &(struct tap_options){.interval_ms = config->interval_ms},
                on_window, server);
    return true;
}

struct server *server_new(const struct config *config, struct pipeline *pipeline, int listener,
                          GError **error)
{
    struct server *server = g_new(struct server, 1);
    *server = (struct server){.config = config,
                              .pipeline = pipeline,
                              .loop = g_main_loop_new(NULL, false),
                              .start_us = g_get_monotonic_time(),
                              .listener = listener};
    if (config->continuous && !start_continuous(server, error)) {
        server_free(server);
        return NULL;
    }
    if (listener >= 0)
        watch_listener(server);
    return server;
}

void server_free(struct server *server)
{
    while (server->sessions)
        session_free(server->sessions->data);
    tap_free(server->windows);
    feed_free(server->continuous);
    g_clear_handle_id(&server->accept_watch, g_source_remove);
    g_clear_handle_id(&server->stop_timer, g_source_remove);
    descriptor_clear(&server->listener);
    g_main_loop_unref(server->loop);
    g_free(server);
}

void server_stop(struct server *server)
{
    if (server->stopping)
        return;
    server->stopping = true;
    g_clear_handle_id(&server->accept_watch, g_source_remove);
    if (server->continuous)
        feed_finish(server->continuous);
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
    if (!server->stopping || server->windows)
        return;
    for (GList *link = server->sessions; link; link = link->next)
        if (((struct session *)link->data)->stream)
            return;
    if (!server->sessions)
        g_main_loop_quit(server->loop);
    else if (!server->stop_timer)
        server->stop_timer = g_timeout_add(LAST_FLUSH_MS, give_up_flushing, server);
}
