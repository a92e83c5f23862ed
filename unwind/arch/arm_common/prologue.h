/* Finds a frame by running from the function's prologue to the site. */
#pragma once

#include "unwind/arch/arm_common/code.h"

enum prologue_result {
    PROLOGUE_NOTHING,
    PROLOGUE_LOST, /* from a known entry: the return address is gone by the site */
    /* No path was seen, as to a computed goto's label. The rule is for the function's body. */
    PROLOGUE_BEFORE, /* the site comes after all that was seen of that function */
    PROLOGUE_AROUND,
    PROLOGUE_REACHES,
};

struct prologue_match {
    enum prologue_result result;
    uint64_t entry;
    struct rule rule;
};

/* From a known entry. */
void prologue_follow(struct code *code, uint64_t entry, uint64_t address, bool is_return,
                     unsigned budget, struct prologue_match *match);

/* From the nearest instructions before the site that save lr. */
void prologue_search(struct code *code, uint64_t address, bool is_return,
                     struct prologue_match *match);

/* From the nearest that lower sp, for an exact pc in a function that leaves lr alone. */
void prologue_search_leaf(struct code *code, uint64_t address, struct prologue_match *match);
