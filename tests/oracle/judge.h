/* Compares the unwinder's answer with a shadow stack at every instruction, and keeps the score. */
#pragma once

#include <stdio.h>

#include "tests/oracle/shadow.h"
#include "tests/oracle/space.h"

struct judge;

/* With `skew`, it also pairs each state with the pc of 1 to 20 instructions before. */
struct judge *judge_new(struct dso_cache *cache, bool skew);
void judge_free(struct judge *judge);

/* What the judge remembers of one thread's last instructions. */
struct judge_thread {
    struct shadow *shadow;
    struct judge *judge;
    uint64_t steps, leaps;
    GQueue doubts;
    struct moment *recent;
};

struct judge_thread *judge_thread_new(struct judge *judge);
void judge_thread_free(struct judge_thread *thread);

/* Call before each instruction, with the shadow up to date. `input->space` is a struct space's. */
void judge_instruction(struct judge_thread *thread, const struct unwind_input *input);

/*
 * After every thread is freed, prints a JSON object. "cfi" and "no_cfi" count instructions by
 * whether an FDE covers them; "skewed" and "skewed_returned" count simulated precise samples by
 * whether the return address was still on the stack. Each has "right", "marked" (of which
 * "invented" have a false frame, and "erased" end where the next return address is nowhere in the
 * sample) and "wrong", which claim to be whole. "faults" has examples.
 */
void judge_print(const struct judge *judge, FILE *out);
