/*
 * A processor that computes with symbols: each register and stack slot is described by a
 * location, in terms of the registers and stack at the place where it started.
 */
#pragma once

#include "unwind/arch/arm_common/instruction.h"

#define MAX_SLOTS 20

struct slot {
    struct location place, content;
};

/* A constant is a LOCATION_VALUE whose base is NO_REGISTER. */
struct model {
    struct location value[PC_REGISTER + 1];
    unsigned slot_count;
    struct slot slots[MAX_SLOTS]; /* only those that saved registers went to */
};

void model_init(struct model *model);
void model_execute(struct model *model, const struct instruction_set *set,
                   const struct instruction *instruction);

/* The slot that holds `content`, or NULL. */
const struct slot *model_find_saved(const struct model *model, struct location content);

/* Where the function returns to, if `instruction`, just executed, has left it. */
struct location model_return_address(const struct model *model, const struct instruction_set *set,
                                     const struct instruction *instruction);

/* The rule for the place where the model started, now that it is back in the caller at `pc`. */
void model_undone_frame(const struct model *model, const struct instruction_set *set,
                        struct location pc, struct rule *rule);

static inline bool location_equal(struct location a, struct location b)
{
    return a.kind == b.kind && a.base == b.base && a.offset == b.offset;
}

static inline bool location_is_from(struct location location, unsigned base)
{
    return location.kind == LOCATION_VALUE && location.base == base;
}

/* Offsets come from untrusted code, so they wrap. */
static inline int32_t offset_add(int32_t a, int64_t b)
{
    return (int32_t)(uint32_t)(a + b);
}
