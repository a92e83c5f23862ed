#include "unwind/arch/arm_common/analysis.h"

#include "unwind/arch/arm_common/bodies.h"
#include "unwind/arch/arm_common/forward.h"
#include "unwind/arch/arm_common/model.h"
#include "unwind/arch/arm_common/prologue.h"

/* In instructions. */
#define FORWARD_BUDGET 8192
#define CFI_CHECK_BUDGET 512

/* Paths that need no frame leave a function before its prologue, or it has none. */
static bool rule_from_start(struct code *code, uint64_t inside, uint64_t address, struct rule *rule)
{
    struct prologue_match match;
    uint64_t start;

    if (!code_function_start(code, inside, &start))
        return false;
    prologue_follow(code, start, address, false, FORWARD_BUDGET, &match);
    if (match.result == PROLOGUE_REACHES)
        *rule = match.rule;
    return match.result == PROLOGUE_REACHES;
}

/* What looks like a function but overwrites its caller's registers is a label in a larger one. */
static bool is_own_function(struct code *code, uint64_t address)
{
    struct rule rule;

    if (!rule_from_start(code, address, address, &rule))
        return false;
    for (unsigned reg = 0; reg < REGISTER_COUNT; reg++)
        if (rule.registers[reg].kind == LOCATION_UNKNOWN)
            return false;
    return true;
}

/* Nothing leads from a prologue to the site, nor from the site to a return without a call. */
static bool guess_rule(struct code *code, uint64_t address, bool is_return,
                       enum forward_result forward, struct prologue_match *match, struct rule *rule)
{
    bool is_inside = match->result == PROLOGUE_AROUND ||
                     (match->result == PROLOGUE_BEFORE &&
                      (forward != FORWARD_FRAMELESS || !is_own_function(code, address)));
    struct rule found;

    if (forward == FORWARD_PROLOGUE)
        return true;
    if (forward == FORWARD_FRAMELESS && !is_inside) {
        prologue_search_leaf(code, address, match);
        if (match->result == PROLOGUE_REACHES)
            *rule = match->rule;
        return true;
    }
    if (forward_rule_across_calls(code, address, is_return, FORWARD_BUDGET, &found)) {
        *rule = found;
        return true;
    }
    if (sole_caller_rule(code, address, is_return, rule))
        return true;
    if (!is_return && rule_from_start(code, is_inside ? match->entry : address, address, rule))
        return true;
    *rule = match->rule;
    return match->result != PROLOGUE_NOTHING;
}

bool analysis_rule(struct code *code, uint64_t address, bool is_return, const struct rule *body,
                   struct rule *rule)
{
    enum forward_result forward =
        is_return ? FORWARD_NOTHING : forward_rule(code, address, FORWARD_BUDGET, rule);
    struct prologue_match match;

    if (forward == FORWARD_RETURN)
        return true;
    if (body && is_return) {
        *rule = *body;
        return true;
    }

    const struct body *known = forward == FORWARD_NOTHING ? body_find(code, address) : NULL;
    if (known) {
        *rule = known->rule;
        return true;
    }

    prologue_search(code, address, is_return, &match);
    /* Ahead of a prologue, a saved lr is that of a neighbour whose last call does not return. */
    if (match.result == PROLOGUE_REACHES &&
        (forward != FORWARD_PROLOGUE || match.rule.pc.kind == LOCATION_VALUE))
        *rule = match.rule;
    else if (body && forward == FORWARD_NOTHING)
        *rule = *body;
    else
        return guess_rule(code, address, is_return, forward, &match, rule);
    return true;
}

static struct code_site site_at(uint64_t address, bool is_return)
{
    return (struct code_site){address & ~UINT64_C(1), is_return, is_return && address & 1};
}

static bool is_frameless(const struct instruction_set *set, const struct rule *rule)
{
    return location_equal(rule->cfa, location_value(set->sp, 0)) &&
           location_equal(rule->pc, location_value(set->lr, 0));
}

static bool is_in_frame(const struct instruction_set *set, const struct rule *rule)
{
    return rule->pc.kind == LOCATION_MEMORY &&
           bit(set->frame_pointers | 1U << set->sp, rule->cfa.base % REGISTER_COUNT);
}

static enum prologue_result rule_from_fde_start(struct code *code, uint64_t address,
                                                rule_source_fn *cfi, struct rule *rule)
{
    struct extent function;
    struct prologue_match match;

    /* The out-of-line part of a function starts with a frame in place. */
    if (!cfi_function_at(code->binary, address, &function) ||
        !cfi(code->binary, site_at(function.start, false), rule) || !is_frameless(code->set, rule))
        return PROLOGUE_NOTHING;
    prologue_follow(code, function.start | (address & 1), address, false, CFI_CHECK_BUDGET, &match);
    *rule = match.rule;
    return match.result;
}

bool analysis_checked_cfi(struct code *code, uint64_t address, bool is_return, rule_source_fn *cfi,
                          struct rule *rule)
{
    if (!cfi(code->binary, site_at(address, is_return), rule))
        return false;
    /* glibc's lazy binding on aarch64 leaves out of its frame what the PLT has pushed for it. */
    if (rule->kind == RULE_CALL && rule->pc.base == BASE_CFA && rule->pc.offset >= 0 &&
        rule->registers[code->set->sp].kind == LOCATION_SAME)
        rule->registers[code->set->sp] = location_value(
            BASE_CFA, offset_add(rule->pc.offset, binary_architecture(code->binary)->word_size));
    if (is_return || rule->kind == RULE_SIGNAL)
        return true;

    struct rule seen;
    enum forward_result forward = forward_rule(code, address, CFI_CHECK_BUDGET, &seen);
    bool is_sure = forward == FORWARD_RETURN;

    /* glibc's way into main is a jump that lies within the entry point's FDE. */
    if (rule->kind == RULE_ROOT) {
        if (forward >= FORWARD_PROLOGUE && is_frameless(code->set, &seen))
            *rule = seen;
        return true;
    }
    /* Code that goes on to call without saving lr has a frame, whatever the tables say. */
    if (forward == FORWARD_NOTHING && is_frameless(code->set, rule))
        is_sure = forward_rule_across_calls(code, address, false, CFI_CHECK_BUDGET, &seen);
    if (!is_sure && (forward != FORWARD_NOTHING || !is_in_frame(code->set, rule))) {
        enum prologue_result result = rule_from_fde_start(code, address, cfi, &seen);

        is_sure = result == PROLOGUE_REACHES;
        /* longjmp has its target in lr, and still the old sp. */
        if (result == PROLOGUE_LOST && forward == FORWARD_NOTHING && !is_in_frame(code->set, rule))
            rule->pc = location_unknown();
    }
    if (is_sure && !(location_equal(seen.cfa, rule->cfa) && location_equal(seen.pc, rule->pc)))
        *rule = seen;
    return true;
}
