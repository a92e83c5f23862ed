/* One opening of a job's events, with the threads that serve them. For the main thread. */
#pragma once

#include <glib.h>

#include "daemon/worker.h"

struct crew {
    struct workplace place;
    GPtrArray *workers;
};

/* Sampling has begun when this returns. */
struct crew *crew_new(const struct sampler_options *options, struct dso_cache *cache,
                      GError **error);
/* Waits until the workers have done what they were asked. */
void crew_free(struct crew *crew);
