/* A bounded store for copies of samples that cannot be unwound yet. One thread's own. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "collectors/sample.h"

/* Zeroed to begin with. */
struct backlog {
    GQueue for_tracker;
    GQueue for_loader; /* in order of tickets, so that a retry need not look at them all */
    size_t bytes;
};

/* Frees the samples, and returns how many there were. */
unsigned backlog_clear(struct backlog *backlog);

/* Returns false if it is full. `ticket` is the loader's, or 0 to wait for the tracker. */
bool backlog_add(struct backlog *backlog, const struct sample *sample, uint64_t ticket);

/* Returns true if it is done with the sample. If not, it may set a ticket. */
typedef bool retry_fn(const struct sample *sample, uint64_t *ticket, void *context);

/* Leaves out the samples whose ticket is above `last_served`. */
void backlog_retry(struct backlog *backlog, uint64_t last_served, retry_fn *retry, void *context);

/* Whether any of its samples was taken by that time. */
bool backlog_reaches_back_to(const struct backlog *backlog, uint64_t time_ns);

static inline bool backlog_is_empty(const struct backlog *backlog)
{
    return backlog->bytes == 0;
}
