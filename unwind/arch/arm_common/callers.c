/*
 * Some functions keep no return address: Clang does not save lr where it will never return, and
 * longjmp overwrites it. If such a function is called from one place and mentioned nowhere else,
 * that place is its caller.
 */
#include <glib.h>

#include "unwind/arch/arm_common/analysis.h"
#include "unwind/arch/arm_common/flow.h"
#include "unwind/arch/arm_common/prologue.h"
#include "unwind/bisect.h"

#define MAX_LOADED_BYTES (4 << 20)
#define BUDGET 8192 /* instructions */

/* Both addresses have the Thumb bit. */
struct callee {
    uint32_t start;
    uint32_t return_address; /* 0 if there are other ways in */
};

typedef void instruction_fn(struct code *code, const struct instruction *instruction,
                            GArray *callees);

static struct callee *callee_at(GArray *callees, size_t index)
{
    return &g_array_index(callees, struct callee, index);
}

/* The last one that starts at or before `address`, or NULL. */
static struct callee *callee_before(GArray *callees, uint64_t address)
{
    size_t count = COUNT_LEADING(i, callees->len, callee_at(callees, i)->start <= (address | 1));

    return count ? callee_at(callees, count - 1) : NULL;
}

/* Nothing says where instructions start or in which mode, so every reading is tried. */
static void each_instruction(struct code *code, instruction_fn *visit, GArray *callees)
{
    unsigned modes = binary_architecture(code->binary)->mode_mask;
    struct instruction instruction;
    struct extent segment;

    for (size_t i = 0; binary_loaded_segment(code->binary, i, &segment); i++) {
        uint64_t size = binary_code_at(code->binary, segment.start).size;

        for (uint64_t address = segment.start; address - segment.start < size; address++) {
            if (address % 4 != 0 && !(address & modes))
                continue;
            code_decode(code, &(struct position){.address = address}, &instruction);
            visit(code, &instruction, callees);
        }
    }
}

static void note_call(struct code *code, const struct instruction *instruction, GArray *callees)
{
    struct callee callee = {instruction->target, instruction->address + instruction->size};

    if (instruction->control == CONTROL_CALL && instruction->target &&
        binary_code_at(code->binary, instruction->target).size &&
        code_is_instruction(code, instruction->address))
        g_array_append_val(callees, callee);
}

static gint by_start(gconstpointer a, gconstpointer b)
{
    const struct callee *first = a, *second = b;

    return (first->start > second->start) - (first->start < second->start);
}

static GArray *merge_calls(GArray *calls)
{
    GArray *callees = g_array_new(FALSE, FALSE, sizeof(struct callee));

    g_array_sort(calls, by_start);
    for (guint i = 0; i < calls->len; i++) {
        if (i > 0 && callee_at(calls, i)->start == callee_at(calls, i - 1)->start)
            callee_at(callees, callees->len - 1)->return_address = 0;
        else
            g_array_append_vals(callees, callee_at(calls, i), 1);
    }
    return callees;
}

static void note_other_way_in(GArray *callees, uint64_t address)
{
    struct callee *callee = callee_before(callees, address);

    if (callee && callee->start == address)
        callee->return_address = 0;
}

static void note_mention(struct code *code, const struct instruction *instruction, GArray *callees)
{
    uint64_t computed = code->set->computed_address(code, instruction->address);

    if (computed)
        note_other_way_in(callees, computed);
    /* A jump from inside the function is a loop. */
    if (instruction->control == CONTROL_JUMP &&
        callee_before(callees, instruction->target) != callee_before(callees, instruction->address))
        note_other_way_in(callees, instruction->target);
}

/* This covers data, literals, relocations and exported symbols alike. */
static void note_pointers(struct binary *binary, GArray *callees)
{
    struct extent segment;
    uint32_t words[CODE_BUFFER_SIZE / 4];

    for (size_t i = 0; binary_loaded_segment(binary, i, &segment); i++) {
        for (uint64_t offset = -segment.start % 4; offset < segment.size; offset += sizeof words) {
            size_t size = binary_read(binary, segment.start + offset, words, sizeof words);

            for (size_t j = 0; j < size / 4; j++)
                note_other_way_in(callees, words[j]);
        }
    }
}

static bool is_small(const struct binary *binary)
{
    struct extent segment;
    uint64_t total = 0;

    for (size_t i = 0; binary_loaded_segment(binary, i, &segment); i++) {
        total += MIN(segment.size, UINT32_MAX);
        if (total > MAX_LOADED_BYTES || segment.start > UINT32_MAX - MAX_LOADED_BYTES)
            return false;
    }
    return true;
}

static void *load_callees(struct binary *binary, size_t *bytes)
{
    if (!is_small(binary))
        return NULL;

    struct code code = {.set = binary_architecture(binary)->instruction_set, .binary = binary};
    g_autoptr(GArray) calls = g_array_new(FALSE, FALSE, sizeof(struct callee));
    each_instruction(&code, note_call, calls);

    GArray *callees = merge_calls(calls);
    each_instruction(&code, note_mention, callees);
    note_pointers(binary, callees);
    *bytes += callees->len * sizeof(struct callee);
    return callees;
}

static void free_callees(void *callees)
{
    g_array_unref(callees);
}

static const struct binary_part callees_part = {load_callees, free_callees};

/* As an interpreter does, which is not worth reading a whole binary for. */
static bool dispatches(struct code *code, uint64_t address)
{
    SCOPED_FLOW flow;

    flow_init(&flow, code, address, BUDGET);
    while (flow_next(&flow) && flow.instruction.control != CONTROL_INDIRECT)
        if (code_saves_link(code, flow.instruction.address))
            flow_prune(&flow);
    return flow.instruction.control == CONTROL_INDIRECT;
}

bool sole_caller_rule(struct code *code, uint64_t address, bool is_return, struct rule *rule)
{
    if (dispatches(code, address))
        return false;

    GArray *callees = binary_part(code->binary, &callees_part);
    const struct callee *callee = callees ? callee_before(callees, address - is_return * 2) : NULL;
    struct prologue_match match = {0};

    if (!callee)
        return false;
    prologue_follow(code, callee->start, address, is_return, BUDGET, &match);
    *rule = match.rule;
    if (match.result == PROLOGUE_LOST && callee->return_address)
        rule->pc = location_value(BASE_PC, offset_add(0, callee->return_address - (address & ~1U)));
    /* Past a call, the path may have run on into the next function. */
    return match.result == PROLOGUE_LOST ||
           (match.result == PROLOGUE_REACHES && rule->pc.kind == LOCATION_VALUE);
}
