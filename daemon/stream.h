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

/* These three take the filter's strings, and make the stream the session's. */

void stream_subscribe(struct session *session, struct stream_options *options);

/* Sends stored windows, and after them either `done` or, if `then_live`, the daemon's own. */
void stream_replay(struct session *session, const struct history_selection *selection,
                   bool then_live);

/* Takes `feed`, and `pidfd`, whose process's exit ends the stream; that may be negative. */
void stream_attach(struct session *session, struct stream_options *options, struct feed *feed,
                   int pidfd);

void stream_free(struct stream *stream);

/* The job of an attach, or NULL. */
struct job *stream_job(const struct stream *stream);

/* These three take NULL too. */
bool stream_is_replaying(const struct stream *stream);
/* Tells a stream that its client has taken all output. */
void stream_drained(struct stream *stream);
/* Has an attach follow the CPUs and its cgroup, and end if that is gone. */
void stream_adapt(struct stream *stream);

/* Sends the open window, and then `done`. May free the stream. */
void stream_stop(struct stream *stream);
/* The same for a daemon that is exiting, whose continuous profile has its last window coming. */
void stream_shut_down(struct stream *stream);

/* Sends one of the daemon's own windows to those of `sessions` that follow them. */
void streams_broadcast(GList *sessions, const struct profile *window, bool last);
