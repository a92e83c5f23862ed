/* The thread that reads files for a job's workers, which must not wait. Any thread may ask. */
#pragma once

#include <stdint.h>

#include "unwind/dso.h"

struct loader;

/* Returns 0 or a negative errno. */
int loader_new(struct loader **made);
void loader_free(struct loader *loader);

/* Has dso_load() called, and returns a ticket, which is never 0. */
uint64_t loader_request(struct loader *loader, struct dso *dso);

/* Tickets are served in rising order. */
uint64_t loader_last_served(const struct loader *loader);
