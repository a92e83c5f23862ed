/* A signal to the calling thread, each time that it has used so much more CPU time. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

/* If it succeeds, end it with timer_delete(). */
static inline bool thread_timer_start(timer_t *timer, int signal_number, unsigned interval_ms)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, signal_number);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);

    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signal_number};
    event._sigev_un._tid = gettid();
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, timer) < 0)
        return false;
    const struct timespec tick = {interval_ms / 1000, interval_ms % 1000 * 1000000L};
    timer_settime(*timer, 0, &(struct itimerspec){tick, tick}, NULL);
    return true;
}
