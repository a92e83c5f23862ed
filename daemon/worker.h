/*
 * A thread that reads some of a sampler's lanes, and unwinds and counts each sample where it lies.
 * It sleeps until a ring passes its watermark or it is asked to drain. Any thread may ask.
 */
#pragma once

#include "collectors/sampler.h"
#include "daemon/loader.h"
#include "daemon/tally.h"
#include "daemon/tracker.h"

/* What the workers of a job share. It all outlives them. */
struct workplace {
    struct sampler *sampler;
    struct process_table *table;
    struct tracker *tracker;
    struct loader *loader;
    struct dso_cache *cache;
    size_t worker_count;
};

/* Runs in the worker, and takes `counts`. `dropped` samples had no room to wait in. */
typedef void counts_fn(struct counts *counts, uint64_t dropped, void *context);

struct worker;

/* It reads every lane whose number is `index` modulo the count. Returns 0 or a negative errno. */
int worker_new(const struct workplace *workplace, size_t index, struct worker **made);
/* Waits until it has done what it was asked. */
void worker_free(struct worker *worker);

/* Has it read what is in its rings now. */
void worker_drain(struct worker *worker);

/*
 * Has it drain, then hand over its counts. Samples that wait long for a file stay for the next
 * time, unless this is the `last` or the job times waits. Waits in progress count until `time_ns`.
 */
void worker_collect(struct worker *worker, uint64_t time_ns, bool last, counts_fn *receive,
                    void *context);

/* Adds its totals, as of its latest batch. */
void worker_add_totals(struct worker *worker, struct tally_totals *totals, uint64_t *dropped);
