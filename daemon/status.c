#include "daemon/status.h"

#include "daemon/stream.h"
#include "proto/protocol.h"

static json_t *describe_job(struct job *job)
{
    struct job_stats stats;
    job_read_stats(job, &stats);
    const struct sampler_info *info = job_sampler_info(job);
    return json_pack("{sI sb sI sI sI sI sI sI sI sI}", "frequency",
                     (json_int_t)job_options(job)->sampling.frequency, "bpf", info->bpf, "cpus",
                     (json_int_t)info->lanes, "workers", (json_int_t)stats.workers, "ring_bytes",
                     (json_int_t)info->ring_bytes, "samples", (json_int_t)stats.counted.samples,
                     "incomplete", (json_int_t)stats.counted.incomplete, "kernel_only",
                     (json_int_t)stats.counted.kernel_only, "lost", (json_int_t)stats.lost,
                     "processes", (json_int_t)stats.tracker.processes);
}

static json_t *describe_cache(struct dso_cache *cache)
{
    struct dso_cache_stats stats;
    dso_cache_read_stats(cache, &stats);
    return json_pack("{sI sI sI sI sI}", "files", (json_int_t)stats.files, "loaded",
                     (json_int_t)stats.loaded, "rules", (json_int_t)stats.rules, "bytes",
                     (json_int_t)stats.bytes, "evictions", (json_int_t)stats.evictions);
}

json_t *status_describe(const struct server *server)
{
    return json_pack("{ss si ss si so so}", "type", "status", "protocol", PROTOCOL_VERSION,
                     "version", PACKAGE_VERSION, "clients", (int)g_list_length(server->sessions),
                     "continuous",
                     server->continuous ? describe_job(feed_job(server->continuous)) : json_null(),
                     "cache", describe_cache(server->pipeline->cache));
}
