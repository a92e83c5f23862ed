/*
 * The largest functions of a binary, whose frame is the same at every call. An interpreter's loop
 * has thousands of sites, and going through it once for each would cost more than all else.
 */
#pragma once

#include "unwind/arch/arm_common/code.h"

struct body {
    struct extent extent; /* from its first call on */
    uint64_t start;       /* of the function, or 0 until somebody has asked */
    struct rule rule;
};

/* Valid until the next body is added. NULL if there is none around `address`. */
struct body *body_find(struct code *code, uint64_t address);

void body_add(struct code *code, struct extent extent, const struct rule *rule);
