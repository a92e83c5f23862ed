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

static enum jit_finding record_rule(const struct architecture *arch, struct location record,
                                    struct rule *rule)
{
    *rule = RULE_INIT(RULE_CALL, SOURCE_FRAME_POINTER);
    rule->cfa = location_value(record.base, offset_add(record.offset, 2 * arch->word_size));
    rule->pc = location_memory(BASE_CFA, -arch->word_size);
    for (unsigned reg = 0; reg < arch->register_count; reg++)
        if (reg != arch->sp)
            rule->registers[reg] = location_unknown();
    rule->registers[arch->fp] = location_memory(BASE_CFA, -2 * arch->word_size);
    return JIT_PLAUSIBLE;
}

static bool holds(const struct unwind_input *input, uint64_t address, uint64_t expected)
{
    uint64_t value;

    return target_read_word(input, address, architecture_by_id(input->arch)->word_size, &value) &&
           value == expected;
}

static enum jit_finding frame_pointer_rule(const struct jit_frame *frame, struct rule *rule)
{
    const struct architecture *arch = architecture_by_id(frame->input->arch);

    if (!frame->fp_known)
        return JIT_UNSURE;
    if (frame->fp % arch->word_size || frame->fp - frame->sp > MAX_FRAME_BYTES)
        return JIT_STRAY;
    return record_rule(arch, location_value(arch->fp, 0), rule);
}

/* An epilogue may restore the frame pointer from a place that it does not point to. */
static enum jit_finding judge_epilogue(const struct jit_frame *frame, const struct rule *rule)
{
    const struct architecture *arch = architecture_by_id(frame->input->arch);
    struct location saved = rule->registers[arch->fp];

    if (saved.kind != LOCATION_MEMORY || saved.base != BASE_CFA)
        return JIT_PLAUSIBLE;
    return rule->cfa.base == arch->sp && frame->fp != frame->sp + rule->cfa.offset + saved.offset
               ? JIT_UNLINKED
               : JIT_LINKED;
}

/*
 * Whether the frame holds the frame pointer with a return address: `lr`, or if that is 0, any. This
 * is only a suspicion, since prologues and earlier calls leave the same.
 */
static bool has_unlinked_record(const struct jit_frame *frame, uint64_t lr)
{
    unsigned word = architecture_by_id(frame->input->arch)->word_size;
    uint64_t found;

    for (uint64_t at = frame->sp; at < MIN(frame->fp, frame->sp + SMALL_FRAME_BYTES);
         at += 2 * word)
        if (holds(frame->input, at, frame->fp) &&
            target_read_word(frame->input, at + word, word, &found) &&
            (lr ? found == lr : target_mapping(frame->input, found) != NULL))
            return true;
    return false;
}

/* For a sample that shows neither end of its function. `lr` is its return address, or 0. */
static enum jit_finding body_rule(const struct jit_frame *frame, uint64_t lr, struct rule *rule)
{
    enum jit_finding finding = frame_pointer_rule(frame, rule);

    return finding == JIT_PLAUSIBLE && has_unlinked_record(frame, lr) ? JIT_DOUBTFUL : finding;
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
static enum jit_finding rule_from_link(struct flow *flow, const struct jit_frame *frame,
                                       uint64_t lr, struct rule *rule)
{
    unsigned fp = architecture_by_id(frame->input->arch)->fp;
    bool jumps = false;

    do {
        if (needs_frame(&flow->instruction, fp))
            return body_rule(frame, 0, rule);
        jumps = instruction_leaves(&flow->instruction);
    } while (!jumps && flow_next(flow));

    uint64_t behind = frame->site.address - lr;
    const struct mapping *far_code = behind + MAX_ROUTINE_BYTES > 2 * MAX_ROUTINE_BYTES
                                         ? target_mapping(frame->input, lr)
                                         : NULL;
    /* A runtime may enter a loop by a jump, with lr at its own code. */
    if (far_code && (jumps || far_code->kind == MAPPING_JIT))
        return JIT_PLAUSIBLE;
    bool tail_call = jumps && flow->instruction.control == CONTROL_TAIL_CALL;
    return !tail_call || behind < MAX_EPILOGUE_BYTES ? body_rule(frame, 0, rule) : JIT_UNSURE;
}

enum jit_finding jit_record_rule(const struct instruction_set *set, const struct jit_frame *frame,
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
    /* Unless its caller returns to the same place, as an interpreter's functions all do. */
    bool has_made_no_call = lr && holds(input, frame->fp + arch->word_size, lr);
    if (!target_region(input, frame->site.address)) {
        if (has_made_no_call)
            return body_rule(frame, lr, rule);
        return lr && has_unlinked_record(frame, lr) ? JIT_STRAY : JIT_UNSURE;
    }

    struct code code = {.set = set, .input = input};
    SCOPED_FLOW flow;
    flow_init(&flow, &code, frame->site.address, MAX_INSTRUCTIONS);
    flow_next(&flow);
    struct location linked = flow_outcome(&flow).value[arch->fp];
    if (location_is_from(linked, arch->sp))
        return record_rule(arch, linked, rule);
    if (forward_rule(&code, frame->site.address, MAX_INSTRUCTIONS, rule) >= FORWARD_PROLOGUE)
        return judge_epilogue(frame, rule);
    return has_made_no_call ? body_rule(frame, lr, rule) : rule_from_link(&flow, frame, lr, rule);
}
