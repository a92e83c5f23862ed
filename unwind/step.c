/* One step by any rule, with the checks that keep a frame from being invented. */
#include <string.h>

#include "unwind/target.h"
#include "unwind/walk.h"

#define MAX_DESCENTS 8
#define MAX_FRAME_BYTES (64 << 20)
#define MAX_GO_FRAME_BYTES 4096
#define MAX_POPPED_BYTES 512

/* Within this file, "no reason to stop". */
#define STEP_TAKEN VERDICT_WHOLE

struct attempt {
    const struct rule *rule;
    struct walk_state caller;
    uint64_t read_at;
    bool found;      /* `caller` is set */
    bool ends_stack; /* the caller is a root */
    enum verdict verdict;
};

static uint64_t wrapped(const struct walk *walk, uint64_t value)
{
    return walk->arch->word_size == 4 ? (uint32_t)value : value;
}

static uint64_t stack_pointer(const struct walk *walk)
{
    return walk->state.value[walk->arch->sp];
}

/* Sets `*address` to base + offset, and `*value` to what the location holds. */
static enum verdict evaluate(const struct walk *walk, struct location location, uint64_t cfa,
                             uint64_t *address, uint64_t *value)
{
    if (location.kind < LOCATION_VALUE)
        return VERDICT_NO_REGISTER;
    if (location.base >= BASE_PC)
        *address += location.base == BASE_CFA ? cfa : walk->state.site.address;
    else if (walk->state.known >> location.base & 1)
        *address += walk->state.value[location.base];
    else
        return VERDICT_NO_REGISTER;
    *address = *value = wrapped(walk, *address + location.offset);
    if (location.kind == LOCATION_VALUE ||
        target_read_word(walk->input, *address, walk->arch->word_size, value))
        return STEP_TAKEN;
    return *address - stack_pointer(walk) < MAX_FRAME_BYTES ? VERDICT_STACK_CUT : VERDICT_BAD_FRAME;
}

static enum verdict find_cfa(const struct walk *walk, const struct rule *rule, uint64_t *cfa)
{
    if (rule->cfa_scale && !(walk->state.known >> rule->cfa_index & 1))
        return VERDICT_NO_REGISTER;
    uint64_t address = rule->cfa_scale ? rule->cfa_scale * walk->state.value[rule->cfa_index] : 0;
    enum verdict verdict = evaluate(walk, rule->cfa, 0, &address, cfa);
    *cfa = wrapped(walk, *cfa + rule->cfa_addend);
    return verdict;
}

static void restore_registers(const struct walk *walk, const struct rule *rule, uint64_t cfa,
                              struct walk_state *caller)
{
    const struct architecture *arch = walk->arch;
    caller->known = walk->state.known;
    memcpy(caller->value, walk->state.value, arch->register_count * sizeof(uint64_t));
    caller->value[arch->sp] = cfa;
    for (uint32_t left = rule->changed; left; left &= left - 1) {
        unsigned number = __builtin_ctz(left);
        uint64_t address = 0, value;
        if (evaluate(walk, rule->registers[number], cfa, &address, &value) == STEP_TAKEN) {
            caller->value[number] = value;
            caller->known |= 1U << number;
        } else if (walk->state.site.is_return || stack_pointer(walk) - address > MAX_POPPED_BYTES) {
            /* CFI seldom notes a pop: a slot just below sp has gone back to its register. */
            caller->known &= ~(1U << number);
        }
    }
    if (rule->kind != RULE_SIGNAL && arch->link_register != NO_REGISTER)
        caller->known &= ~(1U << arch->link_register);
}

/* The rule at a return address, if that follows a call to a function that switches stacks. */
static const struct rule *rule_after_switch(struct walk *walk, uint64_t word)
{
    if (word - walk->code.start >= walk->code.size)
        return NULL;
    const struct rule *rule = walk_ask(walk, &walk->code, ASK_RULE, walk_return_site(walk, word));
    return rule && rule->flags & RULE_CALLS_SWITCH ? rule : NULL;
}

static bool extends_earlier_region(const struct memory_region *regions, size_t index)
{
    const struct memory_region *region = &regions[index];
    for (size_t i = 0; i < index; i++)
        if (regions[i].start + regions[i].size == region->start ||
            region->start + region->size == regions[i].start)
            return true;
    return false;
}

/* A frame on Arm has its return address at sp, and a suspended stack is copied from its own. */
static enum verdict find_suspended_frame(struct walk *walk, uint64_t *slot, uint64_t *value)
{
    unsigned matches = 0;
    for (size_t i = 0; i < walk->input->region_count; i++) {
        uint64_t at = i ? walk->input->regions[i].start : stack_pointer(walk), word;
        if (extends_earlier_region(walk->input->regions, i) ||
            !target_read_word(walk->input, at, walk->arch->word_size, &word) ||
            !rule_after_switch(walk, word))
            continue;
        *slot = at;
        *value = word;
        matches++;
    }
    return matches == 1 ? STEP_TAKEN : matches ? VERDICT_NO_RULE : VERDICT_STACK_CUT;
}

/* Finds the return address, below the frame pointer, of the function that called the switch. */
static enum verdict find_switch_caller(struct walk *walk, uint64_t *slot, uint64_t *value)
{
    const struct architecture *arch = walk->arch;
    uint64_t fp = walk->state.value[arch->fp], word;
    if (!(walk->state.known >> arch->fp & 1))
        return VERDICT_NO_REGISTER;
    unsigned matches = 0;
    for (uint64_t at = fp - arch->word_size;
         fp - at < MAX_GO_FRAME_BYTES && target_read_word(walk->input, at, arch->word_size, &word);
         at -= arch->word_size) {
        const struct rule *rule = rule_after_switch(walk, word);
        if (!rule || at + arch->word_size + rule->cfa.offset != fp + 2 * arch->word_size)
            continue;
        *slot = at;
        *value = word;
        matches++;
        /* Others are left from earlier calls. A suspended stack is copied from its exact sp. */
        for (size_t i = 0; i < walk->input->region_count; i++)
            if (walk->input->regions[i].start == at)
                return STEP_TAKEN;
    }
    return matches == 1 ? STEP_TAKEN : matches ? VERDICT_NO_RULE : VERDICT_STACK_CUT;
}

enum verdict walk_apply(struct walk *walk, const struct rule *rule, struct walk_state *caller,
                        uint64_t *read_at)
{
    uint64_t cfa = 0, value = 0;
    enum verdict verdict;
    *read_at = 0;
    if (rule->kind == RULE_SWITCH && walk->arch->link_register != NO_REGISTER) {
        verdict = find_suspended_frame(walk, read_at, &value);
        cfa = *read_at + rule->cfa.offset;
    } else if (rule->kind == RULE_SWITCH) {
        verdict = find_switch_caller(walk, read_at, &value);
        cfa = *read_at + walk->arch->word_size;
    } else if ((verdict = find_cfa(walk, rule, &cfa)) == STEP_TAKEN) {
        verdict = evaluate(walk, rule->pc, cfa, read_at, &value);
        *read_at = rule->pc.kind == LOCATION_MEMORY ? *read_at : 0;
    }
    if ((verdict == VERDICT_BAD_FRAME || rule->pc.kind == LOCATION_UNKNOWN) &&
        rule->flags & RULE_NEW_STACK)
        return VERDICT_STACK_CUT;
    if (verdict != STEP_TAKEN)
        return verdict;

    restore_registers(walk, rule, cfa, caller);
    if (rule->flags & RULE_IF_INTACT &&
        (caller->value[walk->arch->sp] != cfa || caller->value[walk->arch->link_register] != value))
        return VERDICT_NO_REGISTER;
    caller->site = walk_return_site(walk, value);
    caller->frameless = rule->flags & RULE_FRAMELESS_CALLER;
    if (rule->kind == RULE_SIGNAL)
        caller->site.is_return = caller->site.mode = false;
    return caller->known >> walk->arch->sp & 1 ? STEP_TAKEN : VERDICT_STACK_CUT;
}

/* A function that has its return address in a register need not have moved sp. */
static bool descends(const struct walk *walk, const struct attempt *attempt)
{
    uint64_t sp = attempt->caller.value[walk->arch->sp];
    bool must_move = walk->state.site.is_return && attempt->rule->pc.base != BASE_PC;

    return attempt->rule->kind == RULE_CALL && !(attempt->rule->flags & RULE_NEW_STACK) &&
           (sp < stack_pointer(walk) || (sp == stack_pointer(walk) && must_move));
}

static enum verdict check(struct walk *walk, struct attempt *attempt)
{
    const struct rule *rule = attempt->rule;
    bool from_tables = rule->source < SOURCE_ANALYSIS;
    enum verdict failure = from_tables ? VERDICT_BAD_FRAME : VERDICT_NO_RULE;
    /* CFI may lead from a coroutine to its parent's stack, wherever that is. */
    bool descent = descends(walk, attempt);
    if (descent && (!from_tables || ++walk->descents > MAX_DESCENTS))
        return failure;
    if (!attempt->caller.site.is_return ||
        !(walk->careful || descent || rule->flags & RULE_CHECKED))
        return STEP_TAKEN;

    enum landing landing = walk_landing(walk, attempt->caller.site);
    attempt->ends_stack = landing == LANDING_ROOT;
    if (landing == LANDING_UNMAPPED && from_tables)
        return VERDICT_UNMAPPED;
    return landing >= LANDING_GOOD ? STEP_TAKEN : failure;
}

static void try_rule(struct walk *walk, const struct rule *rule, struct attempt *attempt)
{
    attempt->rule = rule;
    attempt->read_at = 0;
    attempt->found = attempt->ends_stack = false;
    bool is_root = rule->kind == RULE_ROOT ||
                   (rule->flags & RULE_OR_ROOT && walk->state.known & 1 && !walk->state.value[0]);
    if (is_root || rule->kind == RULE_NONE) {
        attempt->verdict = is_root ? VERDICT_WHOLE : VERDICT_NO_RULE;
        return;
    }
    attempt->verdict = walk_apply(walk, rule, &attempt->caller, &attempt->read_at);
    attempt->found = attempt->verdict == STEP_TAKEN;
    if (attempt->found)
        attempt->verdict = check(walk, attempt);
}

static void try_second_opinion(struct walk *walk, struct attempt *first)
{
    const struct rule *rule = walk_ask(walk, &walk->code, ASK_SECOND_OPINION, walk->state.site);
    if (!rule || rule == first->rule)
        return;
    struct attempt second;
    try_rule(walk, rule, &second);
    if (second.verdict == STEP_TAKEN && (second.found || first->verdict != VERDICT_STACK_CUT)) {
        *first = second;
    } else if (first->found && second.found && first->read_at == second.read_at &&
               !first->caller.site.address && !walk->jit_frames && !walk->input->skewed) {
        /* Tables and code agree on the slot, so the 0 was put there to end a coroutine's stack. */
        first->verdict = VERDICT_WHOLE;
        first->found = false;
    }
}

/* Generated code that leaves the frame pointer alone has its caller's, which skips that caller. */
static bool skips_caller(struct walk *walk, const struct attempt *attempt)
{
    if (!attempt->found || attempt->rule->source != SOURCE_FRAME_POINTER ||
        !walk->arch->find_callees)
        return false;
    struct code_range code;
    walk_locate(walk, code_site_inside(attempt->caller.site), &code);
    const struct site_list *callees =
        code.kind == CODE_BINARY ? walk_ask(walk, &code, ASK_CALLEES, attempt->caller.site) : NULL;
    return callees && !callees->open;
}

static void try_jit(struct walk *walk, struct rule *rule, struct attempt *attempt)
{
    const struct architecture *arch = walk->arch;
    struct jit_frame frame = {.input = walk->input,
                              .site = walk->state.site,
                              .sp = stack_pointer(walk),
                              .fp = walk->state.value[arch->fp],
                              .frameless = walk->state.frameless,
                              .fp_known = walk->state.known >> arch->fp & 1};
    enum jit_finding finding = arch->jit_rule(&frame, rule);
    if (!walk->jit_frames && !walk->careful && !walk->report)
        jit_trust_vote(walk->code.trust, walk->code.start, finding);
    if (!jit_trust_allows(walk->code.trust, walk->code.start, finding))
        *rule = RULE_INIT(RULE_NONE, 0);
    rule_finish(rule, arch);
    try_rule(walk, rule, attempt);
    if (attempt->verdict == STEP_TAKEN ? skips_caller(walk, attempt)
                                       : attempt->verdict != VERDICT_STACK_CUT)
        attempt->verdict = VERDICT_JIT;
    walk->jit_frames++;
}

static void report(const struct walk *walk, const struct attempt *attempt)
{
    g_autofree char *text = rule_describe(attempt->rule, walk->arch);
    struct unwind_step step = {
        .frame = walk->frames[walk->count - 1],
        .pc = walk->state.site.address,
        .sp = stack_pointer(walk),
        .source = rule_source_name(attempt->rule),
        .rule = text,
        .read_at = attempt->read_at,
        .value = attempt->found ? attempt->caller.site.address : 0,
        .found = attempt->found,
    };
    walk->report(&step, walk->report_context);
}

static bool end(struct walk *walk, enum verdict verdict)
{
    walk->verdict = verdict;
    /* Only a root bears out a caller that was deduced rather than read. */
    if (walk->read_count && verdict != VERDICT_WHOLE) {
        walk->count = walk->read_count;
        walk->verdict = verdict == VERDICT_STACK_CUT ? verdict : VERDICT_NO_REGISTER;
    }
    return false;
}

static bool add_frame(struct walk *walk, uint64_t address)
{
    if (walk->code.kind == CODE_UNMAPPED)
        return end(walk, VERDICT_UNMAPPED);
    if (walk->count == UNWIND_MAX_FRAMES)
        return end(walk, VERDICT_TOO_DEEP);
    walk->frames[walk->count++] = (struct frame){walk->code.owner, address + walk->code.bias};
    return true;
}

static bool end_at_planted_root(struct walk *walk)
{
    static const struct rule root = {.kind = RULE_ROOT, .source = SOURCE_TRAMPOLINE};
    walk_locate(walk, walk->state.site.address, &walk->code);
    if (!add_frame(walk, walk->state.site.address))
        return false;
    if (walk->report)
        report(walk, &(struct attempt){.rule = &root});
    return end(walk, VERDICT_WHOLE);
}

bool walk_step(struct walk *walk)
{
    static const struct rule no_rule = {.kind = RULE_NONE};
    if (!add_frame(walk, code_site_inside(walk->state.site)))
        return false;

    struct attempt attempt;
    struct rule jit_rule;
    if (walk->code.kind == CODE_JIT) {
        try_jit(walk, &jit_rule, &attempt);
    } else if (walk->code.kind == CODE_UNREADABLE) {
        attempt = (struct attempt){.rule = &no_rule, .verdict = VERDICT_NO_FILE};
    } else {
        const struct rule *rule = walk_ask(walk, &walk->code, ASK_RULE, walk->state.site);
        if (!rule)
            return false;
        /* No call precedes a trampoline, so the byte before it belongs to something else. */
        if (rule->flags & RULE_PLANTED)
            walk->frames[walk->count - 1].address += walk->state.site.is_return;
        try_rule(walk, rule, &attempt);
        if (attempt.verdict != STEP_TAKEN && walk->careful)
            try_second_opinion(walk, &attempt);
    }
    if (walk->report)
        report(walk, &attempt);
    if (attempt.verdict != STEP_TAKEN || !attempt.found || walk->needs_load)
        return end(walk, attempt.verdict);
    if (attempt.rule->pc.base == BASE_PC && !walk->read_count)
        walk->read_count = walk->count;
    walk->state = attempt.caller;
    return attempt.ends_stack ? end_at_planted_root(walk) : true;
}
