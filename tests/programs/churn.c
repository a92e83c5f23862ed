/* Starts threads without pause, which together burn one CPU. usage: churn MICROSECONDS_EACH */
#include <pthread.h>
#include <stdlib.h>

#include "burn.h"

#define IDLE_THREADS 100

static long nanoseconds;

FRAME void *brief_thread(void *unused)
{
    struct timespec used;
    do {
        for (int i = 0; i < 20000; i++)
            __asm__ volatile("");
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    } while (used.tv_nsec < nanoseconds);
    return unused;
}

static void *idle(void *unused)
{
    nanosleep(&(struct timespec){.tv_sec = 3600}, NULL);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    nanoseconds = argc > 1 ? 1000 * atol(argv[1]) : 0;
    /* They make an attach take long enough for new threads to start meanwhile. */
    for (int i = 0; i < IDLE_THREADS; i++)
        pthread_create(&thread, NULL, idle, NULL);
    for (;;) {
        pthread_create(&thread, NULL, brief_thread, NULL);
        pthread_join(thread, NULL);
    }
}
