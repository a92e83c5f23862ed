/* For programs that measure themselves. */
#pragma once

#include "burn.h"

/* After a call, this keeps it from becoming a jump, and `value` from being optimised away. */
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static inline long long now_ns(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}
