/*
 * Symbolic execution of the instructions that a stack frame is made with. Every value is an origin
 * plus a constant. An origin is what a register held when execution began, a word of memory as it
 * was then, or something that is not followed, such as a realigned sp.
 */
#pragma once

#include "unwind/arch/x86_64/instruction.h"

#define MACHINE_STORES 24
#define ORIGIN_COUNT 1024
#define ORIGIN_UNKNOWN 0xffff /* equal to nothing, not even itself */

struct value {
    uint32_t origin; /* below X86_REGISTERS, that register */
    int32_t offset;
};

/* Shared by all the paths of one analysis. */
struct origins {
    size_t count;
    struct value loaded_from[ORIGIN_COUNT]; /* ORIGIN_UNKNOWN if it is not a word of memory */
};

/* The state at one point of one path. */
struct machine {
    struct origins *origins;
    struct value registers[X86_REGISTERS];
    size_t store_count;
    struct store {
        struct value address, value;
    } stores[MACHINE_STORES];
};

static inline bool value_equal(struct value a, struct value b)
{
    return a.origin == b.origin && a.offset == b.offset && a.origin != ORIGIN_UNKNOWN;
}

static inline struct value value_plus(struct value value, int32_t offset)
{
    if (__builtin_add_overflow(value.offset, offset, &value.offset) ||
        value.offset > INT32_MAX / 4 || value.offset < INT32_MIN / 4)
        return (struct value){ORIGIN_UNKNOWN, 0};
    return value;
}

static inline struct value initial_value(unsigned reg)
{
    return (struct value){reg, 0};
}

void machine_init(struct machine *machine, struct origins *origins);

/* Transfers of control change nothing: a callee is taken to keep what its caller goes on to use. */
void machine_execute(struct machine *machine, const struct instruction *instruction);

/* The rule for where execution began, given that it has come to a return. */
bool machine_rule_at_start(struct machine *machine, struct rule *rule);

/* The rule for where execution has come to, given that it began at a function's entry. */
bool machine_rule_at_end(const struct machine *machine, bool prefer_sp, struct rule *rule);
