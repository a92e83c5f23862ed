/* What the daemon's own processes cost. */
#pragma once

#include <stdint.h>

struct usage {
    int64_t time_us;       /* monotonic */
    double cpu_seconds;    /* this process, the helper, and the children that have ended */
    uint64_t memory_bytes; /* resident in this process and the helper, libraries counted once */
};

struct usage usage_measure(void);
