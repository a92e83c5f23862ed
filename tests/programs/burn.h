/* For programs whose call chains the tests know exactly. */
#pragma once

#include <time.h>

#define FRAME __attribute__((noinline, used))
#define NO_TAIL_CALL __asm__ volatile("" ::: "memory")

/* Uses this much of the thread's CPU time, nearly all of it in the function that it is put in. */
static inline __attribute__((always_inline)) void burn(long milliseconds)
{
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (int i = 0; i < 200000; i++)
            __asm__ volatile("");
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 <
             milliseconds);
}
