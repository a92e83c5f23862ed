#include "daemon/stream.h"

#include <glib-unix.h>

#include "collectors/descriptor.h"
#include "proto/protocol.h"

#define PROGRESS_MS 250

struct stream {
    struct session *session;
    struct stream_options options;
    struct feed *own_feed;
    struct tap *tap;               /* NULL while it follows the daemon's own windows */
    struct history_reader *reader; /* while it replays */
    bool then_live, report_missed;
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
    g_clear_pointer(&stream->reader, history_reader_free);
    tap_free(stream->tap);
    feed_free(stream->own_feed);
    filter_clear(&stream->options.filter);
    g_free(stream);
}

/* Takes the reference to `message`. */
static void end_with(struct stream *stream, json_t *message)
{
    struct session *session = stream->session;
    connection_send(session->connection, message);
    stream_free(stream);
    server_check_stopped(session->server);
}

static void end(struct stream *stream)
{
    end_with(stream, json_pack("{ss ss}", "type", "done", "reason",
                               stream->reason ? stream->reason : "duration"));
}

static struct continuous *source_of(const struct stream *stream)
{
    return &stream->session->server->continuous[stream->options.filter.kind];
}

static void send_window(struct stream *stream, GBytes *line, bool last)
{
    if (!connection_send_window(stream->session->connection, line))
        stream->session->server->missed_windows++;
    if (last)
        end(stream);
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
    profile_free(window);
    send_window(stream, line, last);
}

void stream_subscribe(struct session *session, struct stream_options *options)
{
    struct stream *stream = stream_new(session, options);
    if (options->rhythm.interval_ms)
        stream->tap = tap_new(source_of(stream)->feed, &options->rhythm, on_window, stream);
}

static void go_live(struct stream *stream, uint64_t last_seq)
{
    if (stream->report_missed && last_seq < source_of(stream)->seq)
        connection_send(stream->session->connection,
                        message_missed(source_of(stream)->seq - last_seq));
    g_clear_pointer(&stream->reader, history_reader_free);
}

static void on_step(const struct history_step *step, void *context)
{
    struct stream *stream = context;
    struct connection *connection = stream->session->connection;
    if (step->lines->len)
        connection_send_lines(connection, g_bytes_new(step->lines->str, step->lines->len));
    /* A history that cannot be read must not keep a subscriber from the live stream. */
    if (stream->then_live && (step->caught_up || step->error))
        go_live(stream, history_query_last_seq(step->query));
    else if (step->error)
        end_with(stream, protocol_error_to_json(step->error));
    else if (step->caught_up)
        end_with(stream, history_query_conclude(step->query));
    else if (!connection_is_behind(connection))
        history_reader_continue(stream->reader);
}

void stream_replay(struct session *session, const struct history_selection *selection,
                   bool then_live)
{
    struct stream_options options = {.form = selection->form, .filter = selection->filter};
    struct stream *stream = stream_new(session, &options);
    stream->then_live = then_live;
    stream->report_missed = selection->report_missed;
    if (!session->server->history) {
        go_live(stream, selection->after);
        return;
    }
    stream->reader = history_reader_new(session->server->history, selection, on_step, stream);
    history_reader_continue(stream->reader);
}

bool stream_is_replaying(const struct stream *stream)
{
    return stream && stream->reader;
}

void stream_drained(struct stream *stream)
{
    if (stream_is_replaying(stream))
        history_reader_continue(stream->reader);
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

void stream_adapt(struct stream *stream)
{
    if (!stream_job(stream))
        return;
    const struct sampler_options *sampling = &job_options(stream_job(stream))->sampling;
    if (sampling->cgroup && !g_file_test(sampling->cgroup, G_FILE_TEST_EXISTS))
        finish(stream, "exited");
    else
        feed_adapt(stream->own_feed, sampling->frequency, NULL);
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
    if (stream->reader)
        end(stream);
}

void streams_broadcast(GList *sessions, const struct profile *window, bool last)
{
    /* Any number of plain subscribers cost one encoding. */
    GBytes *shared[WINDOW_DETAIL + 1] = {0};
    for (GList *link = sessions; link; link = link->next) {
        struct stream *stream = ((struct session *)link->data)->stream;
        if (!stream || stream->tap || stream->reader ||
            stream->options.filter.kind != profile_get_info(window)->kind)
            continue;
        g_autoptr(GBytes) own = NULL;
        GBytes **line =
            filter_selects_tasks(&stream->options.filter) ? &own : &shared[stream->options.form];
        if (!*line)
            *line = window_line(stream, window);
        send_window(stream, *line, last);
    }
    for (size_t form = 0; form < G_N_ELEMENTS(shared); form++)
        g_bytes_unref(shared[form]);
}
