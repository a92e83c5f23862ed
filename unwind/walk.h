/* One pass up a stack. unwinder.c decides which passes a sample needs. */
#pragma once

#include "unwind/dso_private.h"
#include "unwind/unwinder.h"

#define WALK_HINT_BITS 10

/* A stretch of executable memory in which addresses translate alike. */
struct code_range {
    uint64_t start, size;
    uint64_t bias; /* added to an address in memory, gives that of a frame */
    const void *owner;
    struct binary *binary;   /* if CODE_BINARY */
    struct jit_trust *trust; /* if CODE_JIT */
    enum code_kind {
        CODE_UNMAPPED,
        CODE_UNREADABLE,
        CODE_JIT,
        CODE_BINARY,
    } kind;
};

/* A frame's machine state. `site` is an address in the target's memory. */
struct walk_state {
    struct code_site site;
    bool frameless;
    uint32_t known;
    uint64_t value[REGISTER_COUNT];
};

struct walk {
    /* Set by the caller. */
    const struct unwind_input *input;
    const struct architecture *arch;
    uint64_t address_mask;
    uint64_t epoch;
    bool careful; /* check every step, and ask for a second opinion on those that fail */
    unwind_step_fn *report;
    void *report_context;

    /* The outcome. `state` is that of the last frame. */
    size_t count;
    enum verdict verdict;
    size_t jit_frames;
    struct dso *needs_load;
    struct walk_state state;

    size_t read_count; /* the frames before the first whose address was deduced, or 0 */
    unsigned descents; /* steps that did not move up the stack */
    struct code_range code;
    uint32_t mapping_hints[1 << WALK_HINT_BITS];
    /* Plain steps whose saved registers have not been read into `state` yet. */
    size_t deferred_count, longest_run;
    struct deferred_step {
        const struct rule *rule;
        uint64_t cfa;
    } deferred[UNWIND_MAX_FRAMES];
    struct frame frames[UNWIND_MAX_FRAMES];
};

/* Starts over from the sample's registers. */
void walk_reset(struct walk *walk);

/* Goes on from `state` until there is a verdict, or `needs_load` is set. */
void walk_run(struct walk *walk);

/* Takes one step by any rule. False if the walk has ended. `walk_run` has located the frame. */
bool walk_step(struct walk *walk);

/* The whole walk for a skewed sample. False if the first frame's kind needs or allows no repair. */
bool walk_skewed(struct walk *walk, unwind_step_fn *report);

/* Goes on from a last frame in generated code that has no frame pointer, if that is safe. */
void walk_out_of_jit(struct walk *walk);

/* These two give CODE_UNREADABLE and NULL, and set `needs_load`, if they would have to wait. */
void walk_locate(struct walk *walk, uint64_t address, struct code_range *code);
const void *walk_ask(struct walk *walk, const struct code_range *code, enum question question,
                     struct code_site site);

/* Sets `caller` from `state`. Returns VERDICT_WHOLE, or why that cannot be done. */
enum verdict walk_apply(struct walk *walk, const struct rule *rule, struct walk_state *caller,
                        uint64_t *read_at);

enum landing {
    LANDING_UNMAPPED,
    LANDING_NO_CALL,
    LANDING_GOOD, /* after a call, on a trampoline, or in code that cannot be read */
    LANDING_ROOT,
};

/* What kind of place a return address is. */
enum landing walk_landing(struct walk *walk, struct code_site site);

static inline struct code_site walk_return_site(const struct walk *walk, uint64_t value)
{
    uint64_t mode_mask = walk->arch->mode_mask;
    return (struct code_site){value & walk->address_mask & ~mode_mask, true, value & mode_mask};
}

static inline struct code_site site_moved(struct code_site site, uint64_t by)
{
    site.address += by;
    return site;
}
