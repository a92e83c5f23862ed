/* Samples of the running process, each under its own random chain of calls. */
#pragma once

#include "tests/oracle/space.h"

#define OWN_STACK_DEPTH 30

struct own_stack {
    struct unwind_input input;
    struct memory_region region;
    uint64_t returns[OWN_STACK_DEPTH]; /* the chain's return addresses, innermost first */
};

/* Reads the process's mappings into `space`. Main thread only. */
struct own_stack *own_stacks_new(struct space *space, size_t count);
void own_stacks_free(struct own_stack *stacks, size_t count);
