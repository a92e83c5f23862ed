/* The caches that all jobs share. Any thread may use them. */
#pragma once

#include <stdbool.h>

#include "daemon/service/config.h"
#include "unwind/dso.h"
#include "unwind/symbols/names.h"

/* The DSO cache's limit, unless the budget asks for less. */
static inline size_t pipeline_cache_bytes(const struct config *config)
{
    return MIN(config->memory_limit / 10, SIZE_MAX / 2);
}

struct pipeline {
    struct dso_cache *cache;
    struct dso_namer *dso_namer;
    struct kernel_namer *kernel_namer;
    bool bpf; /* may be tried */
};

/* The helper must be running. */
struct pipeline *pipeline_new(const struct config *config);
void pipeline_free(struct pipeline *pipeline);
