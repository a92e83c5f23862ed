/*
 * Puts a recording's records in order of time. perf empties its rings one after another, and marks
 * the end of each round; nothing after a mark is older than what came before the previous mark.
 */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

typedef void record_fn(const struct perf_event_header *record, void *context);

struct record_queue {
    GArray *waiting;
    size_t copied_bytes;
    uint64_t latest_ns, settled_ns;
    record_fn *deliver;
    void *context;
};

void record_queue_init(struct record_queue *queue, record_fn *deliver, void *context);
/* Delivers all that is left. */
void record_queue_finish(struct record_queue *queue);

/* Copies the record unless it `lasts` as long as the queue. */
void record_queue_add(struct record_queue *queue, const struct perf_event_header *record,
                      const struct perf_event_attr *attr, bool lasts);

void record_queue_end_round(struct record_queue *queue);
