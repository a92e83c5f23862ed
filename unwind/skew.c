/*
 * A precise event reports the instruction that caused it, with the registers and stack of a little
 * later. By then the function may have moved sp, or called another. Each state that it can have
 * reached suggests a first step. One is kept if it returns to a call that can lead to the function,
 * and goes on to a root. The sample is repaired if all that are kept give the same stack.
 */
#include "unwind/target.h"
#include "unwind/walk.h"

#define MAX_CALLEE_BYTES 2048
#define MAX_TRIED 64

struct repair {
    struct walk *walk;
    struct code_range code; /* of the sampled pc */
    struct walk_state sampled;
    uint64_t function;

    size_t tried_count;
    struct first_step {
        uint64_t sp, fp;
    } tried[MAX_TRIED];

    /* The stacks that reach a root, and those that reach the end of the copy. */
    struct answer {
        unsigned count;
        uint64_t hash;
        struct walk_state caller;
    } whole, cut;
};

static bool can_lead_to_function(struct repair *repair, struct code_site site)
{
    struct walk *walk = repair->walk;
    if (walk_landing(walk, site) < LANDING_GOOD)
        return false;
    struct code_range code;
    walk_locate(walk, code_site_inside(site), &code);
    if (code.kind != CODE_BINARY)
        return true;
    const struct site_list *callees = walk_ask(walk, &code, ASK_CALLEES, site);
    for (size_t i = 0; callees && code.binary == repair->code.binary && i < callees->count; i++)
        if (callees->sites[i].address == repair->function)
            return true;
    return callees && callees->open;
}

static void start_at_leaf(struct repair *repair)
{
    struct walk *walk = repair->walk;
    walk_reset(walk);
    walk->frames[walk->count++] =
        (struct frame){repair->code.owner, repair->sampled.site.address + repair->code.bias};
}

static void walk_from(struct repair *repair, const struct walk_state *caller)
{
    start_at_leaf(repair);
    repair->walk->state = *caller;
    walk_run(repair->walk);
}

static bool is_new(struct repair *repair, const struct walk_state *caller)
{
    const struct architecture *arch = repair->walk->arch;
    struct first_step step = {caller->value[arch->sp], caller->value[arch->fp]};
    for (size_t i = 0; i < repair->tried_count; i++)
        if (repair->tried[i].sp == step.sp && repair->tried[i].fp == step.fp)
            return false;
    if (repair->tried_count < MAX_TRIED)
        repair->tried[repair->tried_count++] = step;
    return true;
}

/* Supposes that the function is at `state`. */
static void suppose(struct repair *repair, const struct walk_state *state)
{
    struct walk *walk = repair->walk;
    const struct rule *rule = walk_ask(walk, &repair->code, ASK_RULE, state->site);
    struct walk_state caller;
    uint64_t read_at;
    walk->state = *state;
    if (!rule || rule->kind != RULE_CALL ||
        walk_apply(walk, rule, &caller, &read_at) != VERDICT_WHOLE || !is_new(repair, &caller) ||
        !can_lead_to_function(repair, caller.site))
        return;

    walk_from(repair, &caller);
    bool ran_out = walk->verdict == VERDICT_STACK_CUT || walk->verdict == VERDICT_TOO_DEEP;
    if (walk->needs_load || (walk->verdict != VERDICT_WHOLE && !ran_out))
        return;
    uint64_t hash = 0;
    for (size_t i = 0; i < walk->count; i++)
        hash = (hash + walk->frames[i].address) * UINT64_C(0x9e3779b97f4a7c15);
    struct answer *answer = ran_out ? &repair->cut : &repair->whole;
    if (!answer->count || answer->hash != hash)
        *answer = (struct answer){answer->count + 1, hash, caller};
}

/* Supposes that the function has made the call that returns to `site`, from `slot`. */
static void suppose_call(struct repair *repair, struct code_site site, uint64_t slot)
{
    const struct walk *walk = repair->walk;
    const struct architecture *arch = walk->arch;
    uint64_t sp = repair->sampled.value[arch->sp], word;
    struct walk_state state = repair->sampled;
    state.site = site;
    state.value[arch->sp] = slot + arch->word_size;
    if (state.value[arch->fp] - sp > slot - sp)
        suppose(repair, &state);
    /* The callee may have saved the frame pointer. */
    for (uint64_t at = sp; at < slot; at += arch->word_size) {
        if (target_read_word(walk->input, at, arch->word_size, &word) && word > slot &&
            target_region(walk->input, word)) {
            state.value[arch->fp] = word;
            suppose(repair, &state);
        }
    }
}

static void suppose_each(struct repair *repair, const struct site_list *successors)
{
    const struct walk *walk = repair->walk;
    unsigned word_size = walk->arch->word_size;
    uint64_t sp = repair->sampled.value[walk->arch->sp], word;
    for (size_t i = 0; i < successors->count && !walk->needs_load; i++) {
        struct walk_state state = repair->sampled;
        state.site = site_moved(successors->sites[i], -repair->code.bias);
        if (!state.site.is_return) {
            suppose(repair, &state);
            continue;
        }
        for (uint64_t slot = sp;
             slot - sp < MAX_CALLEE_BYTES && target_read_word(walk->input, slot, word_size, &word);
             slot += word_size)
            if (word == state.site.address)
                suppose_call(repair, state.site, slot);
    }
}

static void report_repair(const struct repair *repair, const struct walk_state *caller)
{
    const struct walk *walk = repair->walk;
    struct unwind_step step = {
        .frame = {repair->code.owner, repair->sampled.site.address + repair->code.bias},
        .pc = repair->sampled.site.address,
        .sp = repair->sampled.value[walk->arch->sp],
        .source = "skew repair",
        .rule = caller ? "the only return address that fits" : "no single return address fits",
        .read_at = caller ? caller->value[walk->arch->sp] - walk->arch->word_size : 0,
        .value = caller ? caller->site.address : 0,
        .found = caller,
    };
    walk->report(&step, walk->report_context);
}

bool walk_skewed(struct walk *walk, unwind_step_fn *report)
{
    walk->careful = false;
    walk_reset(walk);
    struct repair repair = {.walk = walk, .sampled = walk->state};
    walk_locate(walk, repair.sampled.site.address, &repair.code);
    const struct rule *rule = repair.code.kind == CODE_BINARY
                                  ? walk_ask(walk, &repair.code, ASK_RULE, repair.sampled.site)
                                  : NULL;
    if (!rule || rule->kind != RULE_CALL)
        return walk->needs_load;
    const struct site_list *successors =
        walk_ask(walk, &repair.code, ASK_SUCCESSORS, repair.sampled.site);
    if (successors) {
        repair.function = successors->function;
        suppose_each(&repair, successors);
    }
    if (walk->needs_load)
        return true;

    const struct answer *answer = repair.whole.count ? &repair.whole : &repair.cut;
    walk->report = report;
    if (report)
        report_repair(&repair, answer->count == 1 ? &answer->caller : NULL);
    if (answer->count == 1) {
        walk_from(&repair, &answer->caller);
    } else {
        start_at_leaf(&repair);
        walk->verdict = VERDICT_SKEWED;
    }
    return true;
}
