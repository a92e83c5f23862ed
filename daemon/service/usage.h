/* What the daemon costs, with its helper and the children that read debug information. */
#pragma once

#include <stdint.h>

struct server;

struct usage {
    int64_t time_us;       /* monotonic */
    double cpu_seconds;    /* since the start */
    uint64_t memory_bytes; /* private memory and rings, but not shared libraries */
};

struct usage usage_measure(const struct server *server);
