/* The socket's clients and the continuous profile that they share. For the main thread. */
#pragma once

#include <glib.h>

#include "daemon/connection.h"
#include "daemon/feed.h"
#include "daemon/service/config.h"

struct server {
    const struct config *config;
    struct pipeline *pipeline;
    GMainLoop *loop;
    int64_t start_us; /* monotonic */

    struct feed *continuous; /* NULL if there is none */
    struct tap *windows;     /* of the continuous profile; NULL after the last */
    uint64_t seq;

    int listener;
    guint accept_watch, stop_timer;
    GList *sessions;
    bool stopping;
};

/* One client. */
struct session {
    struct server *server;
    struct connection *connection;
    struct stream *stream; /* or NULL */
};

/* Takes `listener`, which is -1 for a private daemon. Starts the continuous profile. */
struct server *server_new(const struct config *config, struct pipeline *pipeline, int listener,
                          GError **error);
void server_free(struct server *server);

/* Takes `fd`. */
void server_add_client(struct server *server, int fd);

/* Sends every stream its last window, then quits the loop. */
void server_stop(struct server *server);

/* Quits the loop if the server is stopping and has nothing left to send. */
void server_check_stopped(struct server *server);
