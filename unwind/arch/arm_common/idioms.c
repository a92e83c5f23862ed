/* The few sequences that make or end a stack without a call. */
#include "unwind/arch/arm_common/analysis.h"

#define MAX_ENTRY_BYTES 128
#define MAX_ENTRY_CALLS 2
#define MAX_CLONE_BYTES 40
#define MAX_CHILD_INSTRUCTIONS 8

static bool sets_number(const struct code *code, const struct instruction *instruction,
                        int32_t number)
{
    const struct operation *first = instruction->operations;

    return instruction->operation_count == 1 && first->kind == OPERATION_SET &&
           first->reg == code->set->system_call_register && first->base == NO_REGISTER &&
           first->operand == number;
}

static bool ends_with(struct code *code, uint64_t address, unsigned size, enum control control)
{
    struct position position = {.address = address - size};
    struct instruction instruction;

    code_decode(code, &position, &instruction);
    return instruction.control == control && position.address == address;
}

bool code_follows_call(struct code *code, uint64_t address)
{
    if (address & 1)
        return ends_with(code, address, 4, CONTROL_CALL) ||
               ends_with(code, address, 2, CONTROL_CALL);
    return address % 4 == 0 &&
           (ends_with(code, address, 4, CONTROL_CALL) || ends_with(code, address, 8, CONTROL_CALL));
}

/* An entry runs straight through one or two calls. A library's may be any old function. */
bool is_in_entry(struct code *code, uint64_t address, bool is_return)
{
    uint64_t entry = binary_entry(code->binary);
    struct position position = {.address = entry};
    struct instruction instruction;
    unsigned calls = 0;

    if (entry == 0 || (address | 1) - (entry | 1) - is_return > MAX_ENTRY_BYTES)
        return false;
    while (position.address - entry < MAX_ENTRY_BYTES && !code_saves_link(code, position.address)) {
        code_decode(code, &position, &instruction);
        calls += instruction.control == CONTROL_CALL;
        if (instruction.control == CONTROL_RETURN || instruction.condition != CONDITION_ALWAYS)
            return false;
        /* The dynamic linker goes on to jump to the program; others call abort. */
        bool ends =
            !instruction_goes_on(&instruction) ||
            (calls == MAX_ENTRY_CALLS && ends_with(code, instruction.address, 4, CONTROL_CALL));
        if (ends)
            break;
    }
    return (address | 1) < (position.address | 1) + is_return;
}

/* Where clone's child code ends: it calls the thread's function and then exits. */
static bool find_child_end(struct code *code, uint64_t start, uint64_t *end)
{
    struct position position = {.address = start};
    struct instruction instruction;
    bool has_called = false, exits = false;

    for (unsigned i = 0; i < MAX_CHILD_INSTRUCTIONS; i++) {
        code_decode(code, &position, &instruction);
        has_called |= instruction.control == CONTROL_CALL;
        exits |= sets_number(code, &instruction, code->set->exit_number);
        *end = position.address;
        if (instruction.control == CONTROL_SYSTEM_CALL || instruction.control > CONTROL_CALL)
            break;
    }
    return instruction.control == CONTROL_SYSTEM_CALL && has_called && exits;
}

static bool clone_rule(struct code *code, uint64_t after_call, uint64_t address, bool is_return,
                       struct rule *rule)
{
    struct position position = {.address = after_call};
    struct instruction branch;
    uint64_t end;

    code_decode(code, &position, &branch);
    if (branch.control == CONTROL_NEXT)
        code_decode(code, &position, &branch);
    if (branch.control != CONTROL_JUMP || !find_child_end(code, branch.target, &end))
        return false;
    if (address < position.address && analysis_rule(code, address, is_return, NULL, rule)) {
        rule->flags |= RULE_OR_ROOT;
        return true;
    }

    /* While the kernel ends the thread, pc is past the last instruction. */
    *rule = RULE_INIT(RULE_ROOT, SOURCE_ANALYSIS);
    return address >= branch.target &&
           (address < end || (address == end && ends_with(code, end + code_alignment(end),
                                                          code_alignment(end), CONTROL_PADDING)));
}

bool root_rule(struct code *code, uint64_t address, bool is_return, struct rule *rule)
{
    unsigned step = code_alignment(address);

    if (is_in_entry(code, address, is_return)) {
        *rule = RULE_INIT(RULE_ROOT, SOURCE_ANALYSIS);
        return true;
    }
    for (unsigned back = 0; back <= MAX_CLONE_BYTES; back += step)
        if (ends_with(code, address - back, step, CONTROL_SYSTEM_CALL) &&
            clone_rule(code, address - back, address, is_return, rule))
            return true;
    return false;
}

bool is_in_trampoline(struct code *code, uint64_t address, bool is_return, int32_t number)
{
    for (unsigned back = 0; back <= (is_return ? 0 : 8); back += code_alignment(address)) {
        struct position position = {.address = address - back};
        struct instruction instruction;

        code_decode(code, &position, &instruction);
        if (!sets_number(code, &instruction, number))
            continue;
        code_decode(code, &position, &instruction);
        if (instruction.control != CONTROL_SYSTEM_CALL || address > position.address)
            continue;
        if (address < position.address)
            return true;
        /* Past its end, unless other code starts there. */
        code_decode(code, &position, &instruction);
        return instruction.control == CONTROL_PADDING || instruction.control == CONTROL_STOP;
    }
    return false;
}

void signal_frame_rule(const struct architecture *arch, int32_t offset, struct rule *rule)
{
    *rule = RULE_INIT(RULE_SIGNAL, SOURCE_TRAMPOLINE);
    rule->flags = RULE_PLANTED;
    rule->cfa = location_value(arch->sp, 0);
    for (unsigned reg = 0; reg < arch->register_count; reg++, offset += arch->word_size)
        rule->registers[reg] = location_memory(BASE_CFA, offset);
    rule->pc = location_memory(BASE_CFA, offset);
}
