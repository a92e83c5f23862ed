/* The windows that one client has asked for, from its request until `done`. */
#pragma once

#include "daemon/server.h"
#include "proto/profile_json.h"

struct stream_options {
    enum window_form form;
    struct filter filter;
    struct tap_options rhythm; /* all zero for the daemon's own windows */
    bool progress;
};

struct stream;

/* Both take the filter's strings, and make the stream the session's. */

void stream_subscribe(struct session *session, struct stream_options *options);

/* Takes `feed`, and `pidfd`, whose process's exit ends the stream; that may be negative. */
void stream_attach(struct session *session, struct stream_options *options, struct feed *feed,
                   int pidfd);

void stream_free(struct stream *stream);

/* The job of an attach, or NULL. */
struct job *stream_job(const struct stream *stream);

/* Sends the open window, and then `done`. May free the stream. */
void stream_stop(struct stream *stream);
/* The same for a daemon that is exiting, whose continuous profile has its last window coming. */
void stream_shut_down(struct stream *stream);

/* Sends one of the daemon's own windows to those of `sessions` that follow them. */
void streams_broadcast(GList *sessions, const struct profile *window, bool last);
