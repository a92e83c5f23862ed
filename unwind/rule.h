/*
 * A rule says how to get from a frame to its caller at one address. Every source of unwind
 * information produces this one type, and the walk knows no other.
 *
 * Rules are compared and shared byte for byte, so start each one from RULE_INIT().
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "unwind/arch.h"

#define NO_REGISTER 0xff
/* In place of a register: the canonical frame address, and for `pc` alone the frame's own site. */
#define BASE_CFA 0xfe
#define BASE_PC 0xfd

enum location_kind {
    LOCATION_SAME, /* this frame has not touched the register */
    LOCATION_UNKNOWN,
    LOCATION_VALUE,  /* base + offset */
    LOCATION_MEMORY, /* the word at base + offset */
};

/* Where one of the caller's values is, in terms of this frame's registers. */
struct location {
    int32_t offset;
    uint16_t kind; /* enum location_kind */
    uint16_t base; /* a register, or BASE_CFA */
};

enum rule_kind {
    RULE_NONE,   /* nothing is known about this address */
    RULE_CALL,   /* `pc` is a return address */
    RULE_SIGNAL, /* `pc` was interrupted, on whatever stack */
    RULE_ROOT,   /* there is no caller */
    /*
     * Go may have switched stacks. On x86-64 the frame pointer belongs to the caller on the other
     * one, and the return address lies somewhere below it. On Arm the frame is where the copy of
     * that stack starts, and `cfa` gives its size.
     */
    RULE_SWITCH,
};

enum rule_source {
    SOURCE_EH_FRAME,
    SOURCE_DEBUG_FRAME,
    SOURCE_EXIDX,
    SOURCE_GO,
    SOURCE_TRAMPOLINE,
    SOURCE_ANALYSIS,
    SOURCE_FRAME_POINTER,
};

enum rule_flag {
    RULE_CHECKED = 1 << 0,          /* the step counts only if it lands just after a call */
    RULE_PLANTED = 1 << 1,          /* a return address here was put on the stack without a call */
    RULE_NEW_STACK = 1 << 2,        /* the caller's sp may be anywhere */
    RULE_OR_ROOT = 1 << 3,          /* just after clone: a root if register 0, the result, is 0 */
    RULE_CALLS_SWITCH = 1 << 4,     /* the callee may have a RULE_SWITCH, which looks for this */
    RULE_FRAMELESS_CALLER = 1 << 5, /* the caller has only its return address on the stack */
    RULE_IF_INTACT = 1 << 6, /* only while the saved sp is the CFA and the saved lr is `pc` */
};

struct rule {
    uint8_t kind;   /* enum rule_kind */
    uint8_t source; /* enum rule_source */
    uint8_t flags;  /* enum rule_flag */

    /* These are the walk's own: see rule_finish(). */
    bool is_plain;    /* it calls from a register plus a constant, and saves all else around that */
    uint32_t changed; /* bit n is set unless registers[n] is LOCATION_SAME */
    int32_t lowest;   /* the least offset from the CFA at which anything is saved */
    uint32_t stride;  /* all that a plain step from sp needs; 0 for any other, or a large frame */

    /* CFA = `cfa`, with cfa_scale * cfa_index added to its base, plus cfa_addend. */
    struct location cfa;
    int32_t cfa_addend;
    uint16_t cfa_index, cfa_scale;

    struct location pc;
    /* The caller's sp is the CFA unless it has a location here. */
    struct location registers[REGISTER_COUNT];
};

#define RULE_INIT(kind_, source_) ((struct rule){.kind = (kind_), .source = (source_)})

static inline struct location location_value(unsigned base, int32_t offset)
{
    return (struct location){.kind = LOCATION_VALUE, .base = base, .offset = offset};
}

static inline struct location location_memory(unsigned base, int32_t offset)
{
    return (struct location){.kind = LOCATION_MEMORY, .base = base, .offset = offset};
}

static inline struct location location_unknown(void)
{
    return (struct location){.kind = LOCATION_UNKNOWN};
}

#define RULE_STRIDE_BITS 12 /* for each of its two offsets, in units of four bytes */

static inline size_t rule_stride_to_cfa(uint32_t stride)
{
    return (size_t)(stride >> RULE_STRIDE_BITS) * 4;
}

static inline size_t rule_stride_to_return_address(uint32_t stride)
{
    return (size_t)(stride & ((1U << RULE_STRIDE_BITS) - 1)) * 4;
}

struct architecture;

/*
 * Fills in the walk's own fields, and sets RULE_CHECKED unless the rule is ordinary CFI, a signal
 * frame or a root. Sources need not call it.
 */
void rule_finish(struct rule *rule, const struct architecture *arch);

const char *rule_source_name(const struct rule *rule);

/* "cfa = rsp+16, ra at cfa-8, rbp at cfa-16". Free it with g_free(). */
char *rule_describe(const struct rule *rule, const struct architecture *arch);
