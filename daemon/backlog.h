/* Copies of samples that cannot be unwound yet, oldest first and bounded. One thread's own. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "collectors/sample.h"

/* Zeroed to begin with. */
struct backlog {
    GQueue waiting;
    size_t bytes;
};

/* Frees the samples, and returns how many there were. */
unsigned backlog_clear(struct backlog *backlog);

/* Returns false if it is full. `ticket` is the caller's own. */
bool backlog_add(struct backlog *backlog, const struct sample *sample, uint64_t ticket);

/* Returns true if it is done with the sample. */
typedef bool retry_fn(const struct sample *sample, uint64_t *ticket, void *context);

void backlog_retry(struct backlog *backlog, retry_fn *retry, void *context);

/* Whether its first sample was taken by that time. */
bool backlog_reaches_back_to(const struct backlog *backlog, uint64_t time_ns);

static inline bool backlog_is_empty(const struct backlog *backlog)
{
    return backlog->waiting.length == 0;
}
