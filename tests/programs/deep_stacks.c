/*
 * Spins under a stack that a fixed-size copy does not capture.
 * Usage: deep_stacks SHAPE main|thread MILLISECONDS [pauses].
 * With `pauses` it prints the median length of its interruptions, in nanoseconds.
 */
#define _GNU_SOURCE 1
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

#include "timing.h"

#define KB 1024
#define SHORTEST_PAUSE_NS 2000
#define MAX_PAUSES 10000

static long milliseconds;
static int watches_pauses;

static int compare(const void *a, const void *b)
{
    return (*(const long long *)a > *(const long long *)b) -
           (*(const long long *)a < *(const long long *)b);
}

static void print_median_pause(void)
{
    static long long pauses[MAX_PAUSES];
    size_t count = 0;
    long long before = now_ns(CLOCK_MONOTONIC), end = before + milliseconds * 1000000LL;

    for (long long now; before < end && count < MAX_PAUSES; before = now)
        if ((now = now_ns(CLOCK_MONOTONIC)) - before > SHORTEST_PAUSE_NS)
            pauses[count++] = now - before;
    qsort(pauses, count, sizeof(*pauses), compare);
    printf("%lld\n", pauses[count / 2]);
}

FRAME void spin(void)
{
    if (watches_pauses)
        print_median_pause();
    else
        burn(milliseconds);
    KEEP(0);
}

FRAME void recurse(int depth)
{
    char locals[96];

    if (depth > 1)
        recurse(depth - 1);
    else
        spin();
    KEEP(locals);
}

FRAME void shallow(void)
{
    recurse(10);
    KEEP(0);
}

FRAME void deep(void)
{
    recurse(900);
    KEEP(0);
}

FRAME void bottomless(void)
{
    recurse(20000);
    KEEP(0);
}

FRAME void large_frame(void)
{
    char array[300 * KB];

    memset(array, 1, sizeof(array));
    KEEP(array);
    spin();
    KEEP(array);
}

FRAME void unwritten_array(void)
{
    char array[40 * KB];

    /* The dynamic linker may have been this deep before. */
    madvise(array + 4 * KB - (size_t)array % (4 * KB), 32 * KB, MADV_DONTNEED);
    spin();
    KEEP(array);
}

FRAME void handler(int number)
{
    spin();
    KEEP(number);
}

FRAME void alternate_stack(void)
{
    static char memory[256 * KB];
    const stack_t stack = {.ss_sp = memory, .ss_size = sizeof(memory)};
    const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};

    sigaltstack(&stack, NULL);
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
    KEEP(0);
}

FRAME void on_coroutine(void)
{
    recurse(900);
    KEEP(0);
}

FRAME void coroutine(void)
{
    static ucontext_t caller, callee;
    const size_t guard = 64 * KB, size = 256 * KB;
    char *memory = mmap(NULL, size + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    mprotect(memory + guard, size, PROT_READ | PROT_WRITE);
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = memory + guard, .ss_size = size};
    callee.uc_link = &caller;
    makecontext(&callee, on_coroutine, 0);
    swapcontext(&caller, &callee);
}

FRAME void *run(void *name)
{
    static const struct {
        const char *name;
        void (*function)(void);
    } shapes[] = {
        {"shallow", shallow},
        {"deep", deep},
        {"bottomless", bottomless},
        {"large_frame", large_frame},
        {"unwritten_array", unwritten_array},
        {"alternate_stack", alternate_stack},
        {"coroutine", coroutine},
    };

    for (size_t i = 0; i < sizeof(shapes) / sizeof(*shapes); i++)
        if (strcmp(name, shapes[i].name) == 0)
            shapes[i].function();
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;

    if (argc < 4)
        return 2;
    watches_pauses = argc > 4;
    milliseconds = strtol(argv[3], NULL, 10);
    if (strcmp(argv[2], "thread") != 0)
        run(argv[1]);
    else if (pthread_create(&thread, NULL, run, argv[1]) == 0)
        pthread_join(thread, NULL);
    return 0;
}
