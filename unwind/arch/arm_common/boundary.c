/*
 * Where functions start in stripped code. Prologues are landmarks. Reading on from one, a function
 * ends where control cannot go on and no branch seen so far leads further.
 */
#include <glib.h>

#include "unwind/arch/arm_common/analysis.h"
#include "unwind/arch/arm_common/bodies.h"

#define MAX_GAP_BYTES 4096
#define MAX_GLANCE 32 /* instructions */

struct sweep {
    struct code *code;
    struct position position;
    uint64_t limit;    /* the next prologue: a branch to it or past it is a tail call */
    uint64_t furthest; /* branch target */
    bool literals[2 * MAX_GAP_BYTES / 4];
};

/* Literals lie a little ahead of their loads, so only a window of them is kept. */
static bool *literal_mark(struct sweep *sweep, uint64_t address)
{
    return &sweep->literals[address / 4 % G_N_ELEMENTS(sweep->literals)];
}

static void sweep_one(struct sweep *sweep, struct instruction *instruction)
{
    unsigned cases = instruction->case_count;

    code_decode(sweep->code, &sweep->position, instruction);
    for (unsigned offset = 0; offset < instruction->literal_size; offset += 4)
        *literal_mark(sweep, instruction->literal + offset) =
            instruction->literal > instruction->address;
    if (instruction->control == CONTROL_JUMP && instruction->target < sweep->limit)
        sweep->furthest = MAX(sweep->furthest, instruction->target);
    if (instruction->control == CONTROL_TABLE)
        sweep->position.address += (cases * instruction->table_entry_size + 1) & ~1U;
    instruction->case_count = instruction->case_count ?: cases;
}

/* The last start between a prologue and `address`, or 0. Code that calls has a prologue. */
static uint64_t last_start(struct code *code, uint64_t prologue, uint64_t address)
{
    struct sweep sweep = {.code = code, .position.address = prologue};
    struct instruction instruction = {0};
    uint64_t start = 0;
    bool has_ended = false, has_called = false;

    sweep.limit = code_find_prologue(code, address, 1, MAX_GAP_BYTES);
    while (sweep.position.address <= sweep.limit) {
        uint64_t here = sweep.position.address;

        if (*literal_mark(&sweep, here)) {
            *literal_mark(&sweep, here) = false;
            sweep.position.address += 4 - (here & 2);
            has_ended = true;
            continue;
        }
        bool is_free = sweep.furthest < here;
        sweep_one(&sweep, &instruction);
        if (instruction.control == CONTROL_PADDING || instruction.control == CONTROL_STOP)
            continue;
        if (is_free && (has_ended || (has_called && here == sweep.limit))) {
            if (here > address)
                break;
            start = here;
        }
        has_called = instruction.control == CONTROL_CALL;
        has_ended = !instruction_goes_on(&instruction);
        start = has_called ? 0 : start;
    }
    return start;
}

/* Whether the code at an address, which may be inside an instruction, soon shows a frame. */
static bool is_in_frame(struct code *code, uint64_t address)
{
    struct position position = {.address = address};
    struct instruction instruction = {.condition = CONDITION_ALWAYS};

    if (code_follows_call(code, address + code_alignment(address)))
        return true;
    for (unsigned i = 0; i < MAX_GLANCE && instruction_goes_on(&instruction); i++) {
        if (code_saves_link(code, position.address))
            return false;
        code_decode(code, &position, &instruction);
        if (instruction.control == CONTROL_CALL)
            return i > 1;
    }
    return false;
}

static bool find_start(struct code *code, uint64_t address, uint64_t *start)
{
    uint64_t prologue = code_find_prologue(code, address, -1, MAX_FUNCTION_BYTES);

    *start = is_in_frame(code, address) ? 0 : last_start(code, prologue, address);
    if (*start > prologue)
        return true;
    if (!code_saves_link(code, prologue))
        return false;

    uint64_t previous =
        code_find_prologue(code, prologue - code_alignment(address), -1, MAX_FUNCTION_BYTES);
    *start = last_start(code, previous, prologue) ?: prologue;
    return true;
}

bool code_function_start(struct code *code, uint64_t address, uint64_t *start)
{
    struct body *body = body_find(code, address);

    if (is_in_entry(code, address, false)) {
        *start = binary_entry(code->binary);
        return true;
    }
    if (!body)
        return find_start(code, address, start);
    if (!body->start && find_start(code, body->extent.start, start) && !code->has_failed)
        body->start = *start;
    *start = body->start;
    return *start != 0;
}
