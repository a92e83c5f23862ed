/*
 * The thread that writes a live job's process table: from /proc at the start, and from process
 * events after it. It opens each new file at once, while the process that mapped it still lives.
 *
 * Any thread may call these.
 */
#pragma once

#include <stdint.h>

#include "collectors/sampler.h"
#include "daemon/process_table.h"

struct tracker;

/* Returns 0 or a negative errno. The sampler and the table must outlive the tracker. */
int tracker_new(const struct sampler_options *options, struct sampler *sampler,
                struct process_table *table, struct dso_cache *cache, struct tracker **made);
void tracker_free(struct tracker *tracker);

/*
 * Has the events up to `time_ns` applied, and waits a moment for that. Returns the time up to which
 * the table is true, which is earlier if the tracker is held up by a slow file.
 */
uint64_t tracker_catch_up(struct tracker *tracker, uint64_t time_ns);

/* Has an unknown process read from /proc. It gets an image even if it is gone. */
void tracker_meet(struct tracker *tracker, uint32_t pid);

/* Has a process read again, since it runs code that is unknown or has no file. */
void tracker_doubt(struct tracker *tracker, uint32_t pid);

/* Has everything forgotten that ended before `time_ns`. */
void tracker_sweep(struct tracker *tracker, uint64_t time_ns);

struct tracker_stats {
    uint64_t processes; /* at the last sweep */
    uint64_t overflows; /* times that process events were lost */
};

void tracker_read_stats(struct tracker *tracker, struct tracker_stats *stats);
