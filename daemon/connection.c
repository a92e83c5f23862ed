#include "daemon/connection.h"

#include <errno.h>
#include <glib-unix.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/protocol.h"

#define READ_SIZE 16384
#define MAX_WAITING_LINES 32

struct connection {
    int fd;
    const struct config *config;
    const struct connection_handlers *handlers;
    void *context;
    guint watch;
    GIOCondition watched;
    bool reading, held, broken;

    GString *input;
    unsigned requests; /* since `second_us` */
    int64_t second_us;
    guint pause;   /* ends when the client may ask again */
    bool skipping; /* the rest of a line that was too long */

    GQueue output; /* of GBytes */
    size_t sent_of_first, output_bytes;
    uint64_t missed_windows;
};

static gboolean on_ready(int fd, GIOCondition ready, void *context);

static bool is_full(const struct connection *connection)
{
    return connection->output_bytes >= connection->config->max_client_buffer ||
           connection->output.length >= MAX_WAITING_LINES;
}

static bool is_finished(const struct connection *connection)
{
    return connection->broken ||
           (!connection->reading && !connection->held && !connection_is_behind(connection));
}

static void update_watch(struct connection *connection)
{
    GIOCondition wanted = G_IO_HUP | G_IO_ERR;
    if (connection->reading && !connection->pause && !is_full(connection))
        wanted |= G_IO_IN;
    /* A finished connection is writable, which gets it closed from the main loop. */
    if (connection_is_behind(connection) || is_finished(connection))
        wanted |= G_IO_OUT;
    if (wanted == connection->watched)
        return;
    g_clear_handle_id(&connection->watch, g_source_remove);
    connection->watch = g_unix_fd_add(connection->fd, wanted, on_ready, connection);
    connection->watched = wanted;
}

struct connection *connection_new(int fd, const struct config *config,
                                  const struct connection_handlers *handlers, void *context)
{
    struct connection *connection = g_new(struct connection, 1);
    *connection = (struct connection){.fd = fd,
                                      .handlers = handlers,
                                      .context = context,
                                      .reading = true,
                                      .input = g_string_new(NULL),
                                      .config = config};
    update_watch(connection);
    return connection;
}

void connection_free(struct connection *connection)
{
    g_clear_handle_id(&connection->watch, g_source_remove);
    g_clear_handle_id(&connection->pause, g_source_remove);
    g_queue_clear_full(&connection->output, (GDestroyNotify)g_bytes_unref);
    g_string_free(connection->input, true);
    close(connection->fd);
    g_free(connection);
}

void connection_hold(struct connection *connection, bool held)
{
    connection->held = held;
    update_watch(connection);
}

void connection_stop_reading(struct connection *connection)
{
    connection->reading = false;
    update_watch(connection);
}

bool connection_is_behind(const struct connection *connection)
{
    return connection->output.length > 0;
}

static int append_text(const char *text, size_t size, void *line)
{
    g_string_append_len(line, text, (gssize)size);
    return 0;
}

void message_append_line(GString *lines, json_t *message)
{
    json_dump_callback(message, append_text, lines, JSON_COMPACT);
    json_decref(message);
    g_string_append_c(lines, '\n');
}

GBytes *message_to_line(json_t *message)
{
    GString *line = g_string_new(NULL);
    message_append_line(line, message);
    return g_string_free_to_bytes(line);
}

json_t *message_missed(uint64_t windows)
{
    return json_pack("{ss sI}", "type", "missed", "windows", (json_int_t)windows);
}

/* Takes the reference to `line`. */
static void enqueue(struct connection *connection, GBytes *line)
{
    connection->output_bytes += g_bytes_get_size(line);
    g_queue_push_tail(&connection->output, line);
}

static void report_missed(struct connection *connection)
{
    if (connection->missed_windows > 0)
        enqueue(connection, message_to_line(message_missed(connection->missed_windows)));
    connection->missed_windows = 0;
}

static void flush(struct connection *connection)
{
    for (GBytes *line; !connection->broken && (line = g_queue_peek_head(&connection->output));) {
        size_t size;
        const char *text = g_bytes_get_data(line, &size);
        ssize_t sent = send(connection->fd, text + connection->sent_of_first,
                            size - connection->sent_of_first, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0) {
            connection->broken = errno != EAGAIN && errno != EINTR;
            return;
        }
        connection->sent_of_first += sent;
        if (connection->sent_of_first < size)
            return;
        g_bytes_unref(g_queue_pop_head(&connection->output));
        connection->output_bytes -= size;
        connection->sent_of_first = 0;
        if (!connection_is_behind(connection))
            report_missed(connection);
    }
}

void connection_send_lines(struct connection *connection, GBytes *lines)
{
    report_missed(connection);
    enqueue(connection, lines);
    flush(connection);
    update_watch(connection);
}

void connection_send(struct connection *connection, json_t *message)
{
    connection_send_lines(connection, message_to_line(message));
}

void connection_send_error(struct connection *connection, const GError *error)
{
    connection_send(connection, protocol_error_to_json(error));
}

bool connection_send_window(struct connection *connection, GBytes *line)
{
    bool has_room = !is_full(connection);
    if (has_room)
        connection_send_lines(connection, g_bytes_ref(line));
    else
        connection->missed_windows++;
    return has_room;
}

static gboolean end_pause(void *context)
{
    struct connection *connection = context;
    connection->pause = 0;
    update_watch(connection);
    return G_SOURCE_REMOVE;
}

/* A client that asks too often is not refused, but made to wait. */
static void count_request(struct connection *connection)
{
    int64_t now_us = g_get_monotonic_time();
    if (now_us - connection->second_us >= G_USEC_PER_SEC) {
        connection->second_us = now_us;
        connection->requests = 0;
    }
    int64_t left_ms = (connection->second_us + G_USEC_PER_SEC - now_us) / 1000 + 1;
    if (++connection->requests >= connection->config->max_request_rate &&
        connection->config->private_fd < 0)
        connection->pause = g_timeout_add(left_ms, end_pause, connection);
}

static void handle_line(struct connection *connection)
{
    const GString *line = connection->input;
    if (strspn(line->str, " \t\r") == line->len)
        return;
    json_error_t syntax;
    json_auto_t *request = json_loadb(line->str, line->len, JSON_DECODE_ANY, &syntax);
    if (json_is_object(request)) {
        connection->handlers->request(request, connection->context);
        return;
    }
    g_autoptr(GError) error =
        g_error_new(PROTOCOL_ERROR, PROTOCOL_ERROR_BAD_REQUEST,
                    "a request is one JSON object on one line, such as {\"op\":\"status\"}%s%s",
                    request ? "" : ": ", request ? "" : syntax.text);
    connection_send_error(connection, error);
}

static void take_text(struct connection *connection, const char *text, size_t size, bool ends_line)
{
    if (!connection->skipping)
        g_string_append_len(connection->input, text, (gssize)size);
    if (connection->input->len > PROTOCOL_MAX_REQUEST) {
        g_autoptr(GError) error =
            g_error_new(PROTOCOL_ERROR, PROTOCOL_ERROR_TOO_LONG,
                        "a request may not be longer than %d bytes", PROTOCOL_MAX_REQUEST);
        connection_send_error(connection, error);
        connection->skipping = true;
        g_string_truncate(connection->input, 0);
    }
    if (!ends_line)
        return;
    handle_line(connection);
    connection->skipping = false;
    g_string_truncate(connection->input, 0);
}

/* Takes at most one line from the socket, so that one client's flood cannot hold up the rest. */
static void receive(struct connection *connection)
{
    char text[READ_SIZE];
    ssize_t size = recv(connection->fd, text, sizeof text, MSG_DONTWAIT | MSG_PEEK);
    if (size < 0) {
        connection->broken = errno != EAGAIN && errno != EINTR;
        return;
    }
    const char *newline = memchr(text, '\n', size);
    size_t length = newline ? (size_t)(newline - text) : (size_t)size;
    recv(connection->fd, text, length + (newline != NULL), MSG_DONTWAIT);
    connection->reading = size > 0;
    if (newline || connection->skipping)
        count_request(connection);
    take_text(connection, text, length, newline || size == 0);
}

static gboolean on_ready(int fd G_GNUC_UNUSED, GIOCondition ready, void *context)
{
    struct connection *connection = context;
    if (ready & (G_IO_HUP | G_IO_ERR))
        connection->broken = true;
    else if (ready & G_IO_IN && connection->reading)
        receive(connection);
    flush(connection);
    if (ready & G_IO_OUT && !connection_is_behind(connection))
        connection->handlers->drained(connection->context);

    if (is_finished(connection))
        connection->handlers->closed(connection->context);
    else
        update_watch(connection);
    return G_SOURCE_CONTINUE;
}
