/* One kind of continuous profile: numbers its windows, stores them, and hands them out. */
#pragma once

#include "daemon/feed.h"

struct server;

struct continuous {
    struct server *server;
    enum profile_kind kind;
    struct feed *feed; /* NULL if this kind is not sampled */
    struct tap *tap;   /* NULL after the last window */
    uint64_t seq, windows;
    double samples_per_second; /* in the last window */
    int64_t delivered_us;      /* when that came, on the monotonic clock */
    char *problem;             /* why it could not start or adapt, or NULL */
};

bool continuous_start(struct continuous *continuous, struct server *server, enum profile_kind kind,
                      GError **error);
void continuous_clear(struct continuous *continuous);

/* Follows changes of the rate, the CPUs and the cgroup. A failure is kept as the problem. */
void continuous_adapt(struct continuous *continuous, unsigned frequency);
