#include "unwind/arch/arm_common/forward.h"

#include "unwind/arch/arm_common/flow.h"

#define PLT_HEADER_BYTES 16 /* before its jump */

/* The frame is gone, and a return address that was in it has gone with it. */
static bool is_torn_down(const struct instruction_set *set, struct location sp, struct location pc)
{
    bool from_sp = sp.base == set->sp;

    if (sp.kind == LOCATION_UNKNOWN || sp.base == NO_REGISTER || (from_sp && sp.offset < 0))
        return false;
    if (!from_sp && !bit(set->frame_pointers, sp.base))
        return false;
    if (pc.kind == LOCATION_VALUE)
        return pc.base != NO_REGISTER && pc.offset == 0;
    if (pc.kind != LOCATION_MEMORY || pc.base != sp.base || (from_sp && pc.offset < 0))
        return false;
    return sp.kind == LOCATION_MEMORY || pc.offset < sp.offset;
}

/* It jumps like the entries after it, but has pushed lr. */
static bool is_plt_header(const struct flow *flow)
{
    uint64_t push = flow->instruction.address - PLT_HEADER_BYTES;

    return push < flow->start && code_saves_link(flow->code, push);
}

/* What the current instruction, which jumps out of sight, shows of the frame. */
static enum forward_result judge_exit(const struct flow *flow, struct rule *rule)
{
    const struct instruction_set *set = flow->code->set;
    struct model model = flow_outcome(flow);
    struct location sp = model.value[set->sp], saved = flow->path.saved;
    struct location pc = model_return_address(&model, set, &flow->instruction);

    if (!is_torn_down(set, sp, pc) ||
        (saved.kind != LOCATION_UNKNOWN && !location_equal(pc, saved)))
        return FORWARD_NOTHING;
    model_undone_frame(&model, set, pc, rule);

    /*
     * With nothing undone it may be a switch, inside a frame, and lr may be stale. Generated code
     * also jumps to routines that undo its frame for it.
     */
    enum control control = flow->instruction.control;
    bool in_doubt = control == CONTROL_INDIRECT ||
                    (control == CONTROL_TAIL_CALL && (!flow->code->binary || is_plt_header(flow)));
    bool undone = pc.kind == LOCATION_MEMORY || !location_equal(sp, location_value(set->sp, 0));
    return undone || !in_doubt ? FORWARD_RETURN : FORWARD_FRAMELESS;
}

/* The site is taken to come before the function's first change to sp. */
static void describe_before_prologue(const struct flow *flow, struct rule *rule)
{
    const struct instruction_set *set = flow->code->set;
    struct model model = flow->path.model;

    if (location_is_from(model.value[set->sp], set->sp))
        model.value[set->sp].offset = MAX(model.value[set->sp].offset, 0);
    model_undone_frame(&model, set, model.value[set->lr], rule);
}

/* Only code whose prologue has saved them may leave these with values of its own. */
static bool has_used_preserved(const struct flow *flow)
{
    for (uint32_t left = flow->code->set->preserved; left; left &= left - 1) {
        unsigned reg = __builtin_ctz(left);

        if (!location_equal(flow->path.model.value[reg], location_value(reg, 0)))
            return true;
    }
    return false;
}

enum forward_result forward_rule(struct code *code, uint64_t address, unsigned budget,
                                 struct rule *rule)
{
    const struct instruction_set *set = code->set;
    bool before_prologue = false, needs_frame = false;
    struct rule found;
    SCOPED_FLOW flow;

    flow_init(&flow, code, address, budget);
    describe_before_prologue(&flow, rule);
    while (flow_next(&flow)) {
        struct location lr = flow.path.model.value[set->lr];
        bool is_saved = flow.path.saved.kind != LOCATION_UNKNOWN;

        if (instruction_leaves(&flow.instruction) && judge_exit(&flow, &found) == FORWARD_RETURN) {
            *rule = found;
            return FORWARD_RETURN;
        }
        if (!is_saved && lr.kind != LOCATION_UNKNOWN &&
            code_saves_link(code, flow.instruction.address)) {
            flow.path.saved = lr;
            describe_before_prologue(&flow, rule);
            before_prologue = true;
        } else if (!is_saved && flow.instruction.control == CONTROL_CALL) {
            needs_frame = true;
            if (flow.instruction.condition == CONDITION_ALWAYS)
                flow_prune(&flow);
        }
        needs_frame |= flow.instruction.control == CONTROL_INDIRECT && has_used_preserved(&flow);
        /* This return is not from the stack at hand, as longjmp's is not. */
        needs_frame |= flow.instruction.control == CONTROL_RETURN;
        needs_frame |= !location_is_from(lr, set->lr) || flow.instruction.control == CONTROL_STOP;
    }
    if (before_prologue && rule->cfa.kind == LOCATION_VALUE && rule->cfa.base != NO_REGISTER &&
        rule->pc.base != NO_REGISTER)
        return FORWARD_PROLOGUE;
    return needs_frame || flow.steps == budget ? FORWARD_NOTHING : FORWARD_FRAMELESS;
}

bool forward_rule_across_calls(struct code *code, uint64_t address, bool is_return, unsigned budget,
                               struct rule *rule)
{
    const struct instruction_set *set = code->set;
    SCOPED_FLOW flow;

    flow_init(&flow, code, address, budget);
    if (is_return)
        flow.path.model.value[set->lr] = location_unknown();
    while (flow_next(&flow)) {
        if (instruction_leaves(&flow.instruction) && judge_exit(&flow, rule) == FORWARD_RETURN)
            return true;
        /* It has run off the end of the function and into the next. */
        if (flow.path.model.value[set->lr].kind == LOCATION_UNKNOWN &&
            code_saves_link(code, flow.instruction.address))
            flow_prune(&flow);
    }
    return false;
}
