/* The caches that all jobs share. Any thread may use them. */
#pragma once

#include <stdbool.h>

#include "daemon/service/config.h"
#include "unwind/dso.h"
#include "unwind/symbols/names.h"

/* The DSO cache's limit, unless the budget asks for less. */
#define PIPELINE_CACHE_BYTES (24U << 20)

struct pipeline {
    struct dso_cache *cache;
    struct dso_namer *dso_namer;
    struct kernel_namer *kernel_namer;
    bool bpf; /* may be tried */
};

/* The helper must be running. */
struct pipeline *pipeline_new(const struct config *config);
void pipeline_free(struct pipeline *pipeline);
