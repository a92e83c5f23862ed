#include "daemon/pipeline.h"

#include "collectors/privileged.h"

#define DEBUG_READER_BYTES (UINT64_C(2) << 30)

static int open_kallsyms(void *context G_GNUC_UNUSED)
{
    return privileged_open_kallsyms();
}

struct pipeline *pipeline_new(const struct config *config)
{
    struct dso_namer_options naming = {.debuginfod_urls = config->debuginfod_urls,
                                       .child_memory_bytes = DEBUG_READER_BYTES};
    struct pipeline *pipeline = g_new(struct pipeline, 1);
    *pipeline = (struct pipeline){
        .cache = dso_cache_new(PIPELINE_CACHE_BYTES),
        .dso_namer = dso_namer_new(&naming),
        .kernel_namer = kernel_namer_new(open_kallsyms, NULL),
        .bpf = config->bpf,
    };
    return pipeline;
}

void pipeline_free(struct pipeline *pipeline)
{
    kernel_namer_free(pipeline->kernel_namer);
    dso_namer_free(pipeline->dso_namer);
    dso_cache_free(pipeline->cache);
    g_free(pipeline);
}
