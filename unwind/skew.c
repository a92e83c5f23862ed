/*
 * A precise event reports the instruction that caused it, with the registers and stack of a little
 * later. By then the function may have moved sp, or called another. Each state that it can have
 * reached suggests a first step. One is kept if it returns to a call that can lead to the function,
 * and goes on to a root. The sample is repaired if all that are kept give the same stack.
 */
#include "unwind/target.h"
#include "unwind/walk.h"

#define MAX_UNSEEN_BYTES 2048
#define MAX_TRIED 64

struct repair {
    struct walk *walk;
    struct code_range code; /* of the sampled pc */
    struct walk_state sampled;
    const struct site_list *successors;

    size_t tried_count;
    uint64_t tried[MAX_TRIED];

    /* The distinct stacks of the best rank so far: see consider(). */
    unsigned rank, answers;
    uint64_t hash;
    struct walk_state caller;
};

enum lead {
    LEAD_NEVER,
    LEAD_MAYBE,
    LEAD_DIRECTLY,
};

/* Whether the call before `site` leads to the sampled function. */
static enum lead find_lead(struct repair *repair, struct code_site site)
{
    struct walk *walk = repair->walk;
    if (walk_landing(walk, site) < LANDING_GOOD)
        return LEAD_NEVER;
    struct code_range code;
    walk_locate(walk, code_site_inside(site), &code);
    if (code.kind != CODE_BINARY)
        return LEAD_MAYBE;
    const struct site_list *callees = walk_ask(walk, &code, ASK_CALLEES, site);
    for (size_t i = 0; callees && code.binary == repair->code.binary && i < callees->count; i++)
        if (callees->sites[i].site.address == repair->successors->function)
            return LEAD_DIRECTLY;
    return callees && callees->open ? LEAD_MAYBE : LEAD_NEVER;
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

static uint64_t mix(uint64_t hash, uint64_t value)
{
    return (hash + value) * UINT64_C(0x9e3779b97f4a7c15) ^ hash >> 32;
}

static bool is_new(struct repair *repair, const struct walk_state *caller)
{
    uint64_t hash = caller->site.address;
    for (unsigned i = 0; i < repair->walk->arch->register_count; i++)
        hash = mix(hash, caller->value[i]);
    for (size_t i = 0; i < repair->tried_count; i++)
        if (repair->tried[i] == hash)
            return false;
    if (repair->tried_count < MAX_TRIED)
        repair->tried[repair->tried_count++] = hash;
    return true;
}

static struct code_site successor(const struct repair *repair, int index)
{
    return site_moved(repair->successors->sites[index].site, -repair->code.bias);
}

/* Whether the call before `site` may have been made since the sampled instruction. */
static bool is_successor(const struct repair *repair, struct code_site site)
{
    for (int i = 0; i < (int)repair->successors->count; i++)
        if (successor(repair, i).address == site.address)
            return true;
    return false;
}

static void consider(struct repair *repair, const struct walk_state *caller)
{
    struct walk *walk = repair->walk;
    enum lead lead = is_new(repair, caller) ? find_lead(repair, caller->site) : LEAD_NEVER;
    if (lead == LEAD_NEVER || (lead == LEAD_MAYBE && is_successor(repair, caller->site)))
        return;
    walk_from(repair, caller);
    bool ran_out = walk->verdict == VERDICT_STACK_CUT || walk->verdict == VERDICT_TOO_DEEP;
    if (walk->needs_load || (walk->verdict != VERDICT_WHOLE && !ran_out))
        return;
    uint64_t hash = 0;
    for (size_t i = 0; i < walk->count; i++)
        hash = mix(hash, walk->frames[i].address);
    /* A call through a pointer could lead anywhere, and the copy could end for any stack. */
    unsigned rank = 2 * lead + !ran_out;
    if (rank < repair->rank || (rank == repair->rank && hash == repair->hash))
        return;
    repair->answers = rank == repair->rank ? repair->answers + 1 : 1;
    repair->rank = rank;
    repair->hash = hash;
    repair->caller = *caller;
}

static bool apply(struct repair *repair, const struct rule *rule, const struct walk_state *state,
                  struct walk_state *caller)
{
    uint64_t read_at;
    repair->walk->state = *state;
    return rule && rule->kind == RULE_CALL &&
           walk_apply(repair->walk, rule, caller, &read_at) == VERDICT_WHOLE;
}

/* A frame of fixed size can be found from sp as well as from fp, and the two must agree. */
static bool step(struct repair *repair, struct walk_state *state)
{
    const struct architecture *arch = repair->walk->arch;
    const struct rule *rule = walk_ask(repair->walk, &repair->code, ASK_RULE, state->site);
    struct walk_state caller, by_sp;
    if (!apply(repair, rule, state, &caller))
        return false;
    if (rule->cfa.base != arch->sp) {
        rule = walk_ask(repair->walk, &repair->code, ASK_SECOND_OPINION, state->site);
        if (rule && rule->cfa.base == arch->sp &&
            (!apply(repair, rule, state, &by_sp) ||
             by_sp.value[arch->sp] != caller.value[arch->sp]))
            return false;
    }
    *state = caller;
    return true;
}

/* Supposes that `state` is at a successor, which holds if the calls that lead there are on it. */
static void suppose_at(struct repair *repair, int index, struct walk_state state)
{
    state.site = successor(repair, index);
    while (step(repair, &state)) {
        index = repair->successors->sites[index].call;
        if (index < 0)
            consider(repair, &state);
        if (index < 0 || state.site.address != successor(repair, index).address)
            return;
    }
}

/* Supposes that unseen code has the return address in `slot`: at a successor, or else the caller.
 */
static void suppose_below(struct repair *repair, int index, uint64_t slot, uint64_t value)
{
    const struct walk *walk = repair->walk;
    const struct architecture *arch = walk->arch;
    uint64_t sp = repair->sampled.value[arch->sp];
    struct walk_state state = repair->sampled;
    state.site = walk_return_site(walk, value);
    state.value[arch->sp] = slot + arch->word_size;
    uint64_t *fp = &state.value[arch->fp];
    /* The frame pointer is as it was, or that code has saved it. */
    for (uint64_t at = sp; at <= slot; at += arch->word_size) {
        bool usable =
            at == sp ? *fp - sp > slot - sp
                     : target_read_word(walk->input, at - arch->word_size, arch->word_size, fp) &&
                           *fp > slot && target_region(walk->input, *fp);
        if (usable && index < 0)
            consider(repair, &state);
        else if (usable)
            suppose_at(repair, index, state);
    }
}

static void suppose_unseen(struct repair *repair, int index)
{
    const struct walk *walk = repair->walk;
    unsigned word_size = walk->arch->word_size;
    uint64_t sp = repair->sampled.value[walk->arch->sp], word;
    /* The nearest may be left over from a deeper call. */
    unsigned found = 0;
    for (uint64_t slot = sp; found < 2 && slot - sp < MAX_UNSEEN_BYTES &&
                             target_read_word(walk->input, slot, word_size, &word);
         slot += word_size) {
        if (index < 0 ? find_lead(repair, walk_return_site(walk, word)) == LEAD_DIRECTLY
                      : word == successor(repair, index).address) {
            suppose_below(repair, index, slot, word);
            found++;
        }
    }
}

static void suppose_each(struct repair *repair)
{
    const struct site_list *successors = repair->successors;
    if (successors->open)
        suppose_unseen(repair, -1);
    for (int i = 0; i < (int)successors->count && !repair->walk->needs_load; i++) {
        if (!successors->sites[i].site.is_return)
            suppose_at(repair, i, repair->sampled);
        else if (successors->sites[i].callee_unseen)
            suppose_unseen(repair, i);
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
    repair.successors = walk_ask(walk, &repair.code, ASK_SUCCESSORS, repair.sampled.site);
    if (repair.successors)
        suppose_each(&repair);
    if (walk->needs_load)
        return true;

    walk->report = report;
    if (report)
        report_repair(&repair, repair.answers == 1 ? &repair.caller : NULL);
    if (repair.answers == 1) {
        walk_from(&repair, &repair.caller);
    } else {
        start_at_leaf(&repair);
        walk->verdict = VERDICT_SKEWED;
    }
    return true;
}
