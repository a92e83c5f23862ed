/*
 * Runs a model along every path from one place, visiting each instruction once.
 *
 * A call may never return, and what follows it is then data, or code with another frame. So
 * paths that cross fewer calls go first, and no path enters data that the code was seen to load.
 */
#pragma once

#include <glib.h>

#include "unwind/arch/arm_common/code.h"
#include "unwind/arch/arm_common/model.h"

struct path {
    struct position position;
    unsigned calls;
    unsigned case_count;   /* according to the last comparison */
    struct location saved; /* the user's; copied where the path forks */
    struct model model;
};

struct flow {
    struct instruction instruction;
    struct path path;       /* as it is before `instruction`, but for the position */
    bool sp_varies;         /* two paths have met with different sp */
    unsigned steps, budget; /* instructions visited, and allowed */

    struct code *code;
    uint64_t start;
    bool running;
    uint8_t condition;    /* of the run of conditional instructions that the path is in */
    struct model skipped; /* what the model is if that condition fails */
    GHashTable *visited;
    GQueue pending;
};

void flow_init(struct flow *flow, struct code *code, uint64_t start, unsigned budget);
void flow_clear(struct flow *flow);
#define SCOPED_FLOW __attribute__((cleanup(flow_clear))) struct flow

/* Moves to another instruction. False when none is left, or the budget is spent. */
bool flow_next(struct flow *flow);

/* Ends the current path before its instruction. */
void flow_prune(struct flow *flow);

/* The model as the current instruction leaves it. */
struct model flow_outcome(const struct flow *flow);
