/* The path of every sample, live or from a file: unwind it, then count it. One thread's own. */
#pragma once

#include "collectors/sample.h"
#include "daemon/counts.h"
#include "daemon/image.h"

struct tally_totals {
    uint64_t samples;
    uint64_t incomplete;
    uint64_t kernel_only;
    uint64_t stored_frames; /* which is what naming and sending cost */
};

struct tally {
    struct unwinder *unwinder; /* to enter and leave around a batch */
    struct counts *counts;
    struct tally_totals totals;

    /* The latest sample's. */
    struct unwind_input input;
    struct unwind_result result;
    struct memory_region regions[SAMPLE_MAX_REGIONS];
};

struct tally *tally_new(struct dso_cache *cache);
void tally_free(struct tally *tally);

/* Returns false, having counted nothing, if `result.needs_load` has to be loaded first. */
bool tally_try(struct tally *tally, const struct image *image, const struct sample *sample);

/* Counts the sample, and waits for any file that it needs. */
void tally_add(struct tally *tally, const struct image *image, const struct sample *sample);

/* Returns what has been counted, and starts afresh. */
struct counts *tally_take_counts(struct tally *tally);
