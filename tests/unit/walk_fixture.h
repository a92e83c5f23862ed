/* An empty address space and an unwinder, for tests that make up their own samples. */
#pragma once

#include "tests/oracle/space.h"

struct fixture {
    struct dso_cache *cache;
    struct space *space;
    struct unwinder *unwinder;
    struct unwind_result result;
};

static inline int set_up(void **state)
{
    struct fixture *fixture = *state = g_new0(struct fixture, 1);
    fixture->cache = dso_cache_new(SIZE_MAX);
    fixture->space = space_new(fixture->cache);
    fixture->unwinder = unwinder_new(fixture->cache);
    return 0;
}

static inline int tear_down(void **state)
{
    struct fixture *fixture = *state;
    unwinder_free(fixture->unwinder);
    space_free(fixture->space);
    dso_cache_free(fixture->cache);
    g_free(fixture);
    return 0;
}
