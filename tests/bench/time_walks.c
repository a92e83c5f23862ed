/*
 * Prints the nanoseconds of CPU that unwinding alone takes: per frame with warm rules, over 2,000
 * distinct stacks, and per new address of the library that is named.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "tests/oracle/own_stacks.h"
#include "unwind/dso_private.h"

#define STACKS 2000
#define ROUNDS 200
#define COLD_ADDRESSES 8000

static double cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double time_warm(struct space *space, struct unwinder *unwinder)
{
    struct own_stack *stacks = own_stacks_new(space, STACKS);
    struct unwind_result result;
    for (size_t i = 0; i < STACKS; i++)
        space_walk(unwinder, &stacks[i].input, &result);

    double rounds[ROUNDS];
    unwinder_enter(unwinder);
    for (size_t round = 0; round < ROUNDS; round++) {
        size_t frames = 0;
        double start = cpu_ns();
        for (size_t i = 0; i < STACKS; i++) {
            unwinder_walk(unwinder, &stacks[i].input, &result);
            if (result.needs_load || result.verdict != VERDICT_WHOLE)
                errx(1, "a stack is not whole");
            frames += result.count;
        }
        rounds[round] = (cpu_ns() - start) / (double)frames;
    }
    unwinder_leave(unwinder);
    own_stacks_free(stacks, STACKS);
    qsort(rounds, ROUNDS, sizeof(*rounds), by_value);
    return rounds[ROUNDS / 2];
}

static double time_cold(struct space *space, const char *path)
{
    struct dso *dso = space_open(space, path);
    if (!dso)
        err(1, "%s", path);
    double start = cpu_ns();
    dso_load(dso);
    struct binary *binary = dso_lock_binary(dso);
    struct extent text = binary_section(binary, ".text");
    for (uint64_t i = 0; text.size && i < COLD_ADDRESSES; i++) {
        struct code_site site = {text.start + i * UINT64_C(0x9e3779b97f4a7c15) % text.size, true,
                                 false};
        struct rule rule;
        eh_frame_rule(binary, site, &rule);
    }
    dso_unlock_binary(dso);
    dso_unref(dso);
    return (cpu_ns() - start) / COLD_ADDRESSES;
}

int main(int argc, char **argv)
{
    struct dso_cache *cache = dso_cache_new(SIZE_MAX);
    struct space *space = space_new(cache);
    struct unwinder *unwinder = unwinder_new(cache);
    printf("%.1f\n", time_warm(space, unwinder));
    if (argc > 1)
        printf("%.0f\n", time_cold(space, argv[1]));
    unwinder_free(unwinder);
    space_free(space);
    dso_cache_free(cache);
    return 0;
}
