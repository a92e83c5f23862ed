/*
 * One client's socket: lines of JSON in and out, never blocking, with bounded memory whatever the
 * client does. For the main thread. No call frees the connection or calls back at once.
 */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "daemon/service/config.h"

struct connection;

struct connection_handlers {
    void (*request)(json_t *request, void *context);
    /* All output that had to wait has been sent. */
    void (*drained)(void *context);
    /* The client has gone, or has nothing more to ask or to wait for. Free the connection. */
    void (*closed)(void *context);
};

/* Takes `fd`. The output that may wait is bounded by `config`, give or take one message. */
struct connection *connection_new(int fd, const struct config *config,
                                  const struct connection_handlers *handlers, void *context);
void connection_free(struct connection *connection);

/* While it is held, a connection stays open after the client has closed its writing half. */
void connection_hold(struct connection *connection, bool held);

/* Reads no more requests. */
void connection_stop_reading(struct connection *connection);

/* Whether output is waiting for the client. */
bool connection_is_behind(const struct connection *connection);

/* These two take the reference to `message`. Any thread may call them. */
GBytes *message_to_line(json_t *message);
void message_append_line(GString *lines, json_t *message);

json_t *message_missed(uint64_t windows);

/* Takes the reference to `message`. */
void connection_send(struct connection *connection, json_t *message);
void connection_send_error(struct connection *connection, const GError *error);

/* Takes the reference to `lines`, and never drops them. */
void connection_send_lines(struct connection *connection, GBytes *lines);

/* Returns false if the client is far behind; it is told later how many windows it missed. */
bool connection_send_window(struct connection *connection, GBytes *line);
