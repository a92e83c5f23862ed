/*
 * Until a JIT function has linked its frame record, and after it has unlinked it, the frame pointer
 * is the caller's, and following it would skip that caller unnoticed.
 */
#include "unwind/arch/arm_common/analysis.h"
#include "unwind/arch/arm_common/flow.h"
#include "unwind/arch/arm_common/forward.h"
#include "unwind/target.h"

#define MAX_INSTRUCTIONS 48
#define MAX_EPILOGUE_BYTES 128
#define MAX_ROUTINE_BYTES (128 * 1024) /* all of an interpreter */
#define SMALL_FRAME_BYTES 256
#define MAX_FRAME_BYTES (1 << 20)

static bool record_rule(const struct architecture *arch, struct location record, struct rule *rule)
{
    *rule = RULE_INIT(RULE_CALL, SOURCE_FRAME_POINTER);
    rule->cfa = location_value(record.base, offset_add(record.offset, 2 * arch->word_size));
    rule->pc = location_memory(BASE_CFA, -arch->word_size);
    for (unsigned reg = 0; reg < arch->register_count; reg++)
        if (reg != arch->sp)
            rule->registers[reg] = location_unknown();
    rule->registers[arch->fp] = location_memory(BASE_CFA, -2 * arch->word_size);
    return true;
}

static bool holds(const struct unwind_input *input, uint64_t address, uint64_t expected)
{
    uint64_t value;

    return target_read_word(input, address, architecture_by_id(input->arch)->word_size, &value) &&
           value == expected;
}

/* This rule counts against all of the compiler's code. */
static bool no_frame_pointer(enum rule_source evidence, struct rule *rule)
{
    *rule = RULE_INIT(RULE_NONE, evidence);
    return true;
}

static bool frame_pointer_rule(const struct jit_frame *frame, struct rule *rule)
{
    const struct architecture *arch = architecture_by_id(frame->input->arch);

    if (!frame->fp_known)
        return false;
    if (frame->fp % arch->word_size || frame->fp - frame->sp > MAX_FRAME_BYTES)
        return no_frame_pointer(SOURCE_FRAME_POINTER, rule);
    return record_rule(arch, location_value(arch->fp, 0), rule);
}

/* Whether the epilogue restores the frame pointer from a place that it does not point to. */
static bool record_is_unlinked(const struct jit_frame *frame, const struct rule *rule)
{
    const struct architecture *arch = architecture_by_id(frame->input->arch);
    struct location saved = rule->registers[arch->fp];

    return saved.kind == LOCATION_MEMORY && saved.base == BASE_CFA && rule->cfa.base == arch->sp &&
           frame->fp != frame->sp + rule->cfa.offset + saved.offset;
}

/* Without the code, this is only a suspicion: a prologue passes through the same state. */
static bool has_unlinked_record(const struct jit_frame *frame, uint64_t lr)
{
    unsigned word = architecture_by_id(frame->input->arch)->word_size;

    for (uint64_t at = frame->sp; at < MIN(frame->fp, frame->sp + SMALL_FRAME_BYTES);
         at += 2 * word)
        if (holds(frame->input, at, frame->fp) && holds(frame->input, at + word, lr))
            return true;
    return false;
}

static bool needs_frame(const struct instruction *instruction, unsigned fp)
{
    for (unsigned i = 0; i < instruction->operation_count; i++)
        if (instruction->operations[i].base == fp)
            return true;
    return instruction->control == CONTROL_CALL;
}

/*
 * Code that shows no frame may be a stub that has none, and then lr leads to its caller. Or it is
 * part of a function, and lr is left from a call near by. `rule` comes set for the first case.
 */
static bool rule_from_link(struct flow *flow, const struct jit_frame *frame, uint64_t lr,
                           struct rule *rule)
{
    unsigned fp = architecture_by_id(frame->input->arch)->fp;
    bool jumps = false;

    do {
        if (needs_frame(&flow->instruction, fp))
            return frame_pointer_rule(frame, rule);
        jumps = instruction_leaves(&flow->instruction);
    } while (!jumps && flow_next(flow));

    uint64_t behind = frame->site.address - lr;
    const struct mapping *far_code = behind + MAX_ROUTINE_BYTES > 2 * MAX_ROUTINE_BYTES
                                         ? target_mapping(frame->input, lr)
                                         : NULL;
    /* A runtime may enter a loop by a jump, with lr at its own code. */
    if (far_code && (jumps || far_code->kind == MAPPING_JIT))
        return true;
    bool tail_call = jumps && flow->instruction.control == CONTROL_TAIL_CALL;
    return (!tail_call || behind < MAX_EPILOGUE_BYTES) && frame_pointer_rule(frame, rule);
}

bool jit_record_rule(const struct instruction_set *set, const struct jit_frame *frame,
                     struct rule *rule)
{
    const struct unwind_input *input = frame->input;
    const struct architecture *arch = architecture_by_id(input->arch);

    if (frame->site.is_return)
        return frame_pointer_rule(frame, rule);

    /* The sample's lr is this frame's only if the frame is the first. */
    uint64_t lr = frame->site.address == input->registers.pc ? input->registers.value[set->lr] : 0;
    if (lr && holds(input, frame->sp, frame->fp) && holds(input, frame->sp + arch->word_size, lr))
        return record_rule(arch, location_value(arch->sp, 0), rule);
    bool has_made_no_call = lr && holds(input, frame->fp + arch->word_size, lr);
    if (!target_region(input, frame->site.address))
        return has_made_no_call
                   ? frame_pointer_rule(frame, rule)
                   : has_unlinked_record(frame, lr) && no_frame_pointer(SOURCE_FRAME_POINTER, rule);

    struct code code = {.set = set, .input = input};
    SCOPED_FLOW flow;
    flow_init(&flow, &code, frame->site.address, MAX_INSTRUCTIONS);
    flow_next(&flow);
    struct location linked = flow_outcome(&flow).value[arch->fp];
    if (location_is_from(linked, arch->sp))
        return record_rule(arch, linked, rule);
    if (forward_rule(&code, frame->site.address, MAX_INSTRUCTIONS, rule) >= FORWARD_PROLOGUE)
        return !record_is_unlinked(frame, rule) || no_frame_pointer(SOURCE_ANALYSIS, rule);
    return has_made_no_call ? frame_pointer_rule(frame, rule)
                            : rule_from_link(&flow, frame, lr, rule);
}
