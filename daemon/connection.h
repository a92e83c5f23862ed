/*
 * One client's socket: lines of JSON in and out, never blocking, with bounded memory whatever the
 * client does. For the main thread. No call frees the connection or calls back at once.
 */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

struct connection;

struct connection_handlers {
    void (*request)(json_t *request, void *context);
    /* The client has gone, or has nothing more to ask or to wait for. Free the connection. */
    void (*closed)(void *context);
};

/* Takes `fd`. `max_buffer` bounds the output that may wait, give or take one message. */
struct connection *connection_new(int fd, size_t max_buffer,
                                  const struct connection_handlers *handlers, void *context);
void connection_free(struct connection *connection);

int connection_fd(const struct connection *connection);

/* While it is held, a connection stays open after the client has closed its writing half. */
void connection_hold(struct connection *connection, bool held);

/* Reads no more requests. */
void connection_stop_reading(struct connection *connection);

/* Whether output is waiting for the client. */
bool connection_is_behind(const struct connection *connection);

/* Takes the reference to `message`, and returns its line. */
GBytes *message_to_line(json_t *message);

/* Takes the reference to `message`. */
void connection_send(struct connection *connection, json_t *message);
void connection_send_error(struct connection *connection, const GError *error);

/* Drops the window if the client is far behind, and later tells it how many it missed. */
void connection_send_window(struct connection *connection, GBytes *line);
