/*
 * Where functions start in stripped code. Prologues are landmarks. Reading on from one, a function
 * ends where control cannot go on and no branch seen so far leads further.
 */
#include <glib.h>

#include "unwind/arch/arm_common/analysis.h"

#define MAX_FUNCTION_BYTES (256 * 1024)
#define MAX_GAP_BYTES 4096

struct sweep {
    struct code *code;
    struct position position;
    uint64_t limit;    /* the next prologue: a branch to it or past it is a tail call */
    uint64_t furthest; /* branch target */
    GHashTable *literals;
};

/* The nearest prologue in a direction, starting with `address`, or where the search ended. */
static uint64_t find_prologue(struct code *code, uint64_t address, int direction, unsigned reach)
{
    struct extent segment = binary_code_at(code->binary, address);
    int step = direction * (int)code_alignment(address);

    for (; reach && extent_holds(segment, address + step); address += step) {
        if (code_saves_link(code, address))
            break;
        reach -= code_alignment(address);
    }
    return address;
}

static bool is_literal(const struct sweep *sweep, uint64_t address)
{
    return g_hash_table_contains(sweep->literals, GUINT_TO_POINTER((unsigned)(address / 4)));
}

static void sweep_one(struct sweep *sweep, struct instruction *instruction)
{
    unsigned cases = instruction->case_count;

    code_decode(sweep->code, &sweep->position, instruction);
    for (unsigned offset = 0; offset < instruction->literal_size; offset += 4)
        g_hash_table_add(sweep->literals,
                         GUINT_TO_POINTER((unsigned)((instruction->literal + offset) / 4)));
    if (instruction->control == CONTROL_JUMP && instruction->target < sweep->limit)
        sweep->furthest = MAX(sweep->furthest, instruction->target);
    if (instruction->control == CONTROL_TABLE)
        sweep->position.address += (cases * instruction->table_entry_size + 1) & ~1U;
    instruction->case_count = instruction->case_count ?: cases;
}

/* The last start between a prologue and `address`, or 0. Code that calls has a prologue. */
static uint64_t last_start(struct code *code, uint64_t prologue, uint64_t address)
{
    g_autoptr(GHashTable) literals = g_hash_table_new(NULL, NULL);
    struct sweep sweep = {.code = code, .position.address = prologue, .literals = literals};
    struct instruction instruction = {0};
    uint64_t start = 0;
    bool has_ended = false, has_called = false;

    sweep.limit = find_prologue(code, address, 1, MAX_GAP_BYTES);
    while (sweep.position.address <= sweep.limit) {
        uint64_t here = sweep.position.address;

        if (is_literal(&sweep, here)) {
            sweep.position.address += code_alignment(here);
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

bool code_function_start(struct code *code, uint64_t address, uint64_t *start)
{
    unsigned step = code_alignment(address);
    uint64_t prologue = find_prologue(code, address, -1, MAX_FUNCTION_BYTES);

    *start = last_start(code, prologue, address);
    if (*start > prologue)
        return true;
    if (!code_saves_link(code, prologue))
        return false;
    *start =
        last_start(code, find_prologue(code, prologue - step, -1, MAX_FUNCTION_BYTES), prologue)
            ?: prologue;
    return true;
}
