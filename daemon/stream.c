#include "daemon/stream.h"

#include <glib-unix.h>

#include "collectors/descriptor.h"

#define PROGRESS_MS 250

struct stream {
    struct session *session;
    struct stream_options options;
    struct feed *own_feed;
    struct tap *tap;    /* NULL while it follows the daemon's own windows */
    const char *reason; /* for its end, unless that is its duration */
    int pidfd;
    guint exit_watch, progress_timer;
};

static struct stream *stream_new(struct session *session, struct stream_options *options)
{
    struct stream *stream = g_new(struct stream, 1);
    *stream = (struct stream){.session = session, .options = *options, .pidfd = -1};
    options->filter = (struct filter){0};
    session->stream = stream;
    connection_hold(session->connection, true);
    return stream;
}

void stream_free(struct stream *stream)
{
    if (!stream)
        return;
    stream->session->stream = NULL;
    connection_hold(stream->session->connection, false);
    g_clear_handle_id(&stream->exit_watch, g_source_remove);
    g_clear_handle_id(&stream->progress_timer, g_source_remove);
    descriptor_clear(&stream->pidfd);
    tap_free(stream->tap);
    feed_free(stream->own_feed);
    filter_clear(&stream->options.filter);
    g_free(stream);
}

static void end(struct stream *stream)
{
    struct session *session = stream->session;
    connection_send(session->connection, json_pack("{ss ss}", "type", "done", "reason",
                                                   stream->reason ? stream->reason : "duration"));
    stream_free(stream);
    server_check_stopped(session->server);
}

static GBytes *window_line(const struct stream *stream, const struct profile *window)
{
    return message_to_line(
        profile_window_to_json(window, 0, &stream->options.filter, stream->options.form));
}

static void on_window(struct profile *window, bool last, void *context)
{
    struct stream *stream = context;
    g_autoptr(GBytes) line = window_line(stream, window);
    connection_send_window(stream->session->connection, line);
    if (last)
        end(stream);
}

void stream_subscribe(struct session *session, struct stream_options *options)
{
    struct stream *stream = stream_new(session, options);
    if (options->rhythm.interval_ms)
        stream->tap = tap_new(session->server->continuous, &options->rhythm, on_window, stream);
}

static void finish(struct stream *stream, const char *reason)
{
    if (!stream->reason)
        stream->reason = reason;
    if (stream->tap)
        tap_finish(stream->tap);
}

static gboolean on_target_exit(int fd G_GNUC_UNUSED, GIOCondition ready G_GNUC_UNUSED,
                               void *context)
{
    struct stream *stream = context;
    stream->exit_watch = 0;
    finish(stream, "exited");
    return G_SOURCE_REMOVE;
}

static gboolean send_progress(void *context)
{
    struct stream *stream = context;
    if (connection_is_behind(stream->session->connection))
        return G_SOURCE_CONTINUE;
    struct job_stats stats;
    job_read_stats(stream_job(stream), &stats);
    connection_send(stream->session->connection,
                    json_pack("{ss sI sI sI sI}", "type", "progress", "samples",
                              (json_int_t)stats.counted.samples, "incomplete",
                              (json_int_t)stats.counted.incomplete, "kernel_only",
                              (json_int_t)stats.counted.kernel_only, "lost",
                              (json_int_t)stats.lost));
    return G_SOURCE_CONTINUE;
}

void stream_attach(struct session *session, struct stream_options *options, struct feed *feed,
                   int pidfd)
{
    struct stream *stream = stream_new(session, options);
    stream->own_feed = feed;
    stream->pidfd = pidfd;
    options->rhythm.ends_feed = true;
    stream->tap = tap_new(feed, &options->rhythm, on_window, stream);
    if (pidfd >= 0)
        stream->exit_watch = g_unix_fd_add(pidfd, G_IO_IN, on_target_exit, stream);
    if (options->progress)
        stream->progress_timer = g_timeout_add(PROGRESS_MS, send_progress, stream);
}

struct job *stream_job(const struct stream *stream)
{
    return stream && stream->own_feed ? feed_job(stream->own_feed) : NULL;
}

void stream_stop(struct stream *stream)
{
    finish(stream, "stopped");
    if (!stream->tap)
        end(stream);
}

void stream_shut_down(struct stream *stream)
{
    finish(stream, "shutdown");
}

void streams_broadcast(GList *sessions, const struct profile *window, bool last)
{
    /* Any number of plain subscribers cost one encoding. */
    GBytes *shared[WINDOW_DETAIL + 1] = {0};
    for (GList *link = sessions; link; link = link->next) {
        struct stream *stream = ((struct session *)link->data)->stream;
        if (!stream || stream->tap)
            continue;
        g_autoptr(GBytes) own = NULL;
        GBytes **line =
            filter_selects_tasks(&stream->options.filter) ? &own : &shared[stream->options.form];
        if (!*line)
            *line = window_line(stream, window);
        connection_send_window(stream->session->connection, *line);
        if (last)
            end(stream);
    }
    for (size_t form = 0; form < G_N_ELEMENTS(shared); form++)
        g_bytes_unref(shared[form]);
}
