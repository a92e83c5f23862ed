/*
 * Waits in known ways, and measures itself. Usage: waits SCENE MILLISECONDS.
 * Prints a line for each function that it timed: its name, elapsed and running microseconds.
 */
#define _GNU_SOURCE 1
#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "timing.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define STEP(function)                                                                             \
    {                                                                                              \
#function, function, 0, 0                                                                  \
    }
#define CROWD 6
#define SWARM 400
#define HERD 4000

struct step {
    const char *name;
    void (*function)(void);
    long long elapsed_ns, running_ns;
};

static long long deadline_ns;
static _Atomic long long threads_us;
static __thread long long lap_ns, lap_running_ns;
static __thread int task_clock;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int requests[2], replies[2], file;

static void put(const int *channel, char byte)
{
    if (write(channel[1], &byte, 1) != 1)
        abort();
}

FRAME char get(const int *channel)
{
    char byte;

    if (read(channel[0], &byte, 1) != 1)
        abort();
    return byte;
}

/* The thread's CPU clock will not do: it also runs from a wake-up to the switch that follows. */
static int open_task_clock(void)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .size = sizeof(attr), .config = PERF_COUNT_SW_TASK_CLOCK};

    return (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
}

/* A step ends with this. A system call invites preemption, which must fall inside the step. */
FRAME long long lap(void)
{
    if (read(task_clock, &lap_running_ns, sizeof(lap_running_ns)) < 0)
        abort();
    return lap_ns = now_ns(CLOCK_MONOTONIC);
}

FRAME void take_steps(struct step *steps, size_t count)
{
    task_clock = open_task_clock();
    lap();
    for (size_t i = 0; lap_ns < deadline_ns; i = (i + 1) % count) {
        long long began_ns = lap_ns, had_run_ns = lap_running_ns;

        steps[i].function();
        steps[i].elapsed_ns += lap_ns - began_ns;
        steps[i].running_ns += lap_running_ns - had_run_ns;
    }
    for (size_t i = 0; i < count; i++)
        printf("%s %lld %lld\n", steps[i].name, steps[i].elapsed_ns / 1000,
               steps[i].running_ns / 1000);
}

static pthread_t start(void *(*function)(void *))
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, function, NULL) != 0)
        abort();
    return thread;
}

/* Serves the main thread: holds the mutex for a while, answers late, or answers at once. */
FRAME void *partner(void *unused)
{
    for (char request; (request = get(requests));) {
        if (request == 'm')
            pthread_mutex_lock(&mutex);
        if (request == 'p')
            usleep(2000);
        put(replies, 0);
        if (request == 'm') {
            usleep(3000);
            pthread_mutex_unlock(&mutex);
        }
    }
    return unused;
}

FRAME void nap(void)
{
    usleep(5000);
    KEEP(lap());
}

FRAME void blink(void)
{
    for (int i = 0; i < 10; i++)
        usleep(50);
    KEEP(lap());
}

FRAME void doze(void)
{
    for (int i = 0; i < 5; i++)
        usleep(400);
    KEEP(lap());
}

FRAME void take_mutex(void)
{
    put(requests, 'm');
    get(replies);
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    KEEP(lap());
}

FRAME void read_pipe(void)
{
    put(requests, 'p');
    get(replies);
    KEEP(lap());
}

FRAME void rally(void)
{
    for (int i = 0; i < 100; i++) {
        put(requests, 'r');
        get(replies);
    }
}

FRAME void sync_file(void)
{
    static const char block[16384] = {1};

    KEEP(pwrite(file, block, sizeof(block), 0));
    fsync(file);
    KEEP(lap());
}

FRAME void compute(void)
{
    for (int i = 0; i < 4000000; i++)
        KEEP(i);
    KEEP(lap());
}

FRAME void *jostle(void *unused)
{
    take_steps((struct step[]){STEP(compute)}, 1);
    return unused;
}

static void add_thread_time(long long began_ns)
{
    threads_us += (now_ns(CLOCK_MONOTONIC) - began_ns) / 1000;
}

FRAME void *flit(void *unused)
{
    long long began_ns = now_ns(CLOCK_MONOTONIC);

    while (now_ns(CLOCK_MONOTONIC) < deadline_ns)
        usleep(10000);
    add_thread_time(began_ns);
    return unused;
}

/* Its frame is too large for one payload, and for perf's copy. */
FRAME void *hang(void *unused)
{
    char array[200 * 1024];

    memset(array, 1, sizeof(array));
    KEEP(array);
    pthread_mutex_lock(&mutex);
    KEEP(array);
    return unused;
}

FRAME void *flash(void *unused)
{
    for (long long end = now_ns(CLOCK_THREAD_CPUTIME_ID) + 300000;
         now_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int i = 0; i < 10000; i++)
            KEEP(i);
    return unused;
}

static void run_threads(void *(*function)(void *), size_t count)
{
    pthread_t threads[HERD];

    for (size_t i = 0; i < count; i++)
        threads[i] = start(function);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void mixed(void)
{
    struct step steps[] = {STEP(nap),       STEP(blink),     STEP(doze),   STEP(take_mutex),
                           STEP(read_pipe), STEP(sync_file), STEP(compute)};

    file = open("waits.data", O_WRONLY | O_CREAT, 0600);
    start(partner);
    take_steps(steps, COUNT(steps));
}

static void crowd(void)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
    run_threads(jostle, CROWD);
}

static void swarm(void)
{
    run_threads(flit, SWARM);
    printf("flit %lld 0\n", threads_us);
}

FRAME void *graze(void *unused)
{
    const struct timespec deadline = {deadline_ns / 1000000000, deadline_ns % 1000000000};
    long long began_ns = now_ns(CLOCK_MONOTONIC);

    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
    add_thread_time(began_ns);
    return unused;
}

/* Long waits that all end at once. */
static void herd(void)
{
    run_threads(graze, HERD);
    printf("graze %lld 0\n", threads_us);
}

static void ping_pong(void)
{
    long rallies = 0;

    start(partner);
    for (; now_ns(CLOCK_MONOTONIC) < deadline_ns; rallies++)
        rally();
    printf("round_trips %ld 0\n", rallies * 100);
}

static void hung(void)
{
    pthread_mutex_lock(&mutex);
    start(hang);
    usleep(50000);
    puts("ready");
    fflush(stdout);
    KEEP(get(replies));
}

static void short_threads(void)
{
    long count = 0;

    for (; now_ns(CLOCK_MONOTONIC) < deadline_ns; count++)
        run_threads(flash, 1);
    printf("flash 0 %ld\n", count * 300);
}

int main(int argc, char **argv)
{
    static struct step scenes[] = {STEP(mixed),     STEP(crowd), STEP(swarm),        STEP(herd),
                                   STEP(ping_pong), STEP(hung),  STEP(short_threads)};

    if (argc != 3 || pipe(requests) != 0 || pipe(replies) != 0)
        return 2;
    deadline_ns = now_ns(CLOCK_MONOTONIC) + strtol(argv[2], NULL, 10) * 1000000LL;
    for (size_t i = 0; i < COUNT(scenes); i++)
        if (strcmp(argv[1], scenes[i].name) == 0)
            scenes[i].function();
    return 0;
}
