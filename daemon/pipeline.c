#include "daemon/pipeline.h"

#include "collectors/privileged.h"

/* A later window can have the names that this one lacks, but a recording has just the one chance.
 */
#define SERVICE_DOWNLOAD_WAIT_MS 2000
#define PRIVATE_DOWNLOAD_WAIT_MS 60000

static int open_kallsyms(void *context G_GNUC_UNUSED)
{
    return privileged_open_kallsyms();
}

struct pipeline *pipeline_new(const struct config *config)
{
    struct dso_namer_options naming = {
        .debuginfod_urls = config->debuginfod_urls,
        .download_wait_ms =
            config->private_fd >= 0 ? PRIVATE_DOWNLOAD_WAIT_MS : SERVICE_DOWNLOAD_WAIT_MS,
    };
    struct pipeline *pipeline = g_new(struct pipeline, 1);
    *pipeline = (struct pipeline){
        .cache = dso_cache_new(pipeline_cache_bytes(config)),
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
