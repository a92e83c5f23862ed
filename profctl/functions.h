/*
 * A call tree's counts by function. Inlined and separate copies are one function, and recursion
 * counts once. A wait is the `self` of the last user function on its stack, since the frames
 * after that one are the same scheduler's for all.
 */
#pragma once

#include "profctl/calltree.h"

struct function {
    const char *name; /* belongs to the tree */
    enum frame_kind kind;
    double self[SIDE_COUNT], total[SIDE_COUNT];
};

/* Both return struct function, in no order. */

/* Includes the kinds of wait, and a process if samples end there. */
GArray *functions_count(const struct calltree *tree);

/* The direct callers of a function. `total` is what it spent under each, and `self` its own part.
 */
GArray *functions_count_callers(const struct calltree *tree, const char *name,
                                enum frame_kind kind);

/* Largest first, on the tree's only side. */
void functions_sort(GArray *functions, bool by_total);
