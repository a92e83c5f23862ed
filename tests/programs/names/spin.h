/* Keeps the calling function busy in its own code, for some milliseconds of CPU time. */
#pragma once

#include <time.h>

#define SPIN(milliseconds)                                                                         \
    for (clock_t end = clock() + (milliseconds) * (CLOCKS_PER_SEC / 1000); clock() < end;)         \
        for (volatile int turn = 0; turn < 100000; turn = turn + 1)
