/*
 * Where a compiler treats the frame pointer like any register, it is often left as some outer frame
 * had it, and following it skips frames with no sign. So what some samples of generated code show
 * decides whether the others are believed. All workers share this, and may lose a vote in a race.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What a frame in generated code shows. */
enum jit_finding {
    JIT_UNSURE,   /* no step is sure to be right */
    JIT_STRAY,    /* the frame pointer holds something else */
    JIT_UNLINKED, /* the instructions save a frame record, and do not point to it */
    /* These come with a rule. */
    JIT_DOUBTFUL, /* right only if this compiler links its records */
    JIT_PLAUSIBLE,
    JIT_LINKED, /* the instructions show a linked record */
};

/* A process may have several compilers, which mostly lie gigabytes apart. */
#define JIT_TRUST_REGIONS 8

/* Starts as zeros. */
struct jit_trust {
    struct jit_votes {
        _Atomic int16_t strays, links;
    } regions[JIT_TRUST_REGIONS];
};

/* `address` is the start of the code's mapping. Each sample votes once, for its first JIT frame. */
void jit_trust_vote(struct jit_trust *trust, uint64_t address, enum jit_finding finding);

/* Whether the rule that came with a finding is to be followed. */
bool jit_trust_allows(struct jit_trust *trust, uint64_t address, enum jit_finding finding);
