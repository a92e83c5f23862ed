/* What the daemon costs, with its helper and the children that read debug information. */
#pragma once

#include <stdint.h>

struct usage {
    int64_t time_us;       /* monotonic */
    double cpu_seconds;    /* since the start */
    uint64_t memory_bytes; /* resident, with libraries counted once */
};

struct usage usage_measure(void);
