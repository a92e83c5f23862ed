/* The socket's clients and the continuous profiles that they share. For the main thread. */
#pragma once

#include <glib.h>
#include <sys/socket.h>

#include "daemon/connection.h"
#include "daemon/service/config.h"
#include "daemon/service/continuous.h"
#include "daemon/service/history.h"
#include "daemon/service/upkeep.h"

/* What main() opens before it drops its privileges. It must outlive the server. */
struct server_resources {
    int listener; /* negative for a private daemon */
    struct history *history;
    GError *history_error; /* why there is none */
};

struct server {
    struct config *config;
    char *reload_problem;
    struct pipeline *pipeline;
    GMainLoop *loop;
    int64_t start_us; /* monotonic */

    struct continuous continuous[PROFILE_WALL + 1]; /* by kind */
    struct history *history;
    const GError *history_error;
    struct upkeep upkeep;

    int listener;
    guint accept_watch, stop_timer;
    GList *sessions;
    uint64_t refused_clients, missed_windows;
    bool stopping;
};

/* One client. */
struct session {
    struct server *server;
    struct connection *connection;
    struct ucred peer;
    struct stream *stream; /* or NULL */
};

/* Starts the continuous profiles. `config` must outlive the server; a reload changes it in place.
 */
struct server *server_new(struct config *config, struct pipeline *pipeline,
                          const struct server_resources *resources, GError **error);
void server_free(struct server *server);

/* Takes `fd`. */
void server_add_client(struct server *server, int fd);

struct stream_counts {
    unsigned attachments, queries;
};

struct stream_counts server_count_streams(const struct server *server);

/* Reads the settings again. If they hold a mistake, the old ones stay. */
void server_reload(struct server *server);

/* Sends every stream its last window, then quits the loop. */
void server_stop(struct server *server);

/* Quits the loop if the server is stopping and has nothing left to send. */
void server_check_stopped(struct server *server);
