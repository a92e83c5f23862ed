/*
 * Generated code that keeps no frame pointer, such as a compiled regular expression, is usually
 * one function that C calls through a pointer. Its return address is then the first word above sp
 * that leads to a root. The search gives up on any sign that this is not the case at hand.
 */
#include "unwind/target.h"
#include "unwind/walk.h"

#define MAX_FRAME_BYTES 1024
#define FUNCTION_BYTES 16384
#define RIVAL_BYTES 256
#define KEPT_FRAMES 16

struct search {
    struct walk *walk;
    struct walk_state in_jit;
    size_t count; /* of frames, up to and with the generated one */
};

/* The caller's registers are lost, but most frames can be found from sp alone. */
static bool reaches_root(const struct search *search, uint64_t slot, struct code_site site)
{
    struct walk *walk = search->walk;
    walk->count = search->count;
    walk->deferred_count = walk->descents = 0;
    walk->state.site = site;
    walk->state.known = 1U << walk->arch->sp;
    walk->state.value[walk->arch->sp] = slot + walk->arch->word_size;
    walk_run(walk);
    return walk->verdict == VERDICT_WHOLE && !walk->needs_load;
}

static bool calls_through_pointer(struct walk *walk, struct code_site site)
{
    struct code_range code;
    walk_locate(walk, code_site_inside(site), &code);
    const struct site_list *callees =
        code.kind == CODE_BINARY ? walk_ask(walk, &code, ASK_CALLEES, site) : NULL;
    return callees && callees->open && !callees->count;
}

/* Moves `*slot` up to the next word that is a return address. False at `end`, or at other generated
 * code.
 */
static bool next_candidate(const struct search *search, uint64_t *slot, uint64_t end,
                           struct code_site *site)
{
    struct walk *walk = search->walk;
    uint64_t word;
    for (; *slot < end && target_read_word(walk->input, *slot, walk->arch->word_size, &word);
         *slot += walk->arch->word_size) {
        struct code_range code;
        *site = walk_return_site(walk, word);
        walk_locate(walk, code_site_inside(*site), &code);
        bool own = word - search->in_jit.site.address + FUNCTION_BYTES < 2 * FUNCTION_BYTES;
        if ((code.kind == CODE_JIT && !own) || code.kind == CODE_UNREADABLE)
            return false;
        if (code.kind == CODE_BINARY && walk_landing(walk, *site) == LANDING_GOOD)
            return true;
    }
    return false;
}

/* The word found may be left from an earlier call, if the true one is not on its way to the root.
 */
static bool has_rival(const struct search *search, uint64_t slot)
{
    struct walk *walk = search->walk;
    uint64_t chain[KEPT_FRAMES], end = slot + RIVAL_BYTES;
    size_t length = MIN(KEPT_FRAMES, walk->count - search->count);
    for (size_t i = 0; i < length; i++)
        chain[i] = walk->frames[search->count + i].address;

    struct code_site site;
    for (slot += walk->arch->word_size; next_candidate(search, &slot, end, &site);
         slot += walk->arch->word_size) {
        if (!calls_through_pointer(walk, site) || !reaches_root(search, slot, site))
            continue;
        size_t i = 0;
        while (i < length && chain[i] != walk->frames[search->count].address)
            i++;
        if (i == length)
            return true;
    }
    return false;
}

static void report_search(const struct search *search, uint64_t slot, struct code_site site)
{
    const struct walk *walk = search->walk;
    struct unwind_step step = {
        .frame = walk->frames[search->count - 1],
        .pc = search->in_jit.site.address,
        .sp = search->in_jit.value[walk->arch->sp],
        .source = "search",
        .rule = "the first call through a pointer above sp",
        .read_at = slot,
        .value = site.address,
        .found = true,
    };
    walk->report(&step, walk->report_context);
}

void walk_out_of_jit(struct walk *walk)
{
    struct search search = {walk, walk->state, walk->count};
    unwind_step_fn *report = g_steal_pointer(&walk->report);
    uint64_t slot = walk->state.value[walk->arch->sp], end = slot + MAX_FRAME_BYTES;
    struct code_site site;
    bool found = false;
    walk->careful = true;
    while (next_candidate(&search, &slot, end, &site) &&
           !(found = reaches_root(&search, slot, site)))
        slot += walk->arch->word_size;
    found = found && calls_through_pointer(walk, site) && !has_rival(&search, slot);

    walk->report = report;
    if (found && report)
        report_search(&search, slot, site);
    if (!found || !reaches_root(&search, slot, site)) {
        walk->count = search.count;
        walk->verdict = VERDICT_JIT;
    }
}
