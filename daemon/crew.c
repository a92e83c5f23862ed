#include "daemon/crew.h"

/* A worker gets through several hundred thousand samples a second, so this leaves it ample room. */
#define SAMPLES_PER_WORKER 25000
#define MAX_LANES_PER_WORKER 32

static size_t count_workers(const struct sampler_info *info, uint32_t frequency)
{
    /* Every lane must be read after a sweep, or a wait that ends during it misses its window. */
    if (info->waits)
        return 1;
    size_t lanes = info->lanes;
    size_t by_rate = 1 + (uint64_t)lanes * frequency / SAMPLES_PER_WORKER;
    size_t by_lanes = (lanes + MAX_LANES_PER_WORKER - 1) / MAX_LANES_PER_WORKER;
    return MIN(lanes, MAX(by_rate, by_lanes));
}

static int start_threads(struct crew *crew, const struct sampler_options *options)
{
    struct workplace *place = &crew->place;
    place->worker_count = count_workers(sampler_info(place->sampler), options->frequency);
    int result = loader_new(&place->loader);
    if (result == 0)
        result = tracker_new(options, place->sampler, place->table, place->cache, &place->tracker);
    for (size_t i = 0; i < place->worker_count && result == 0; i++) {
        struct worker *worker;
        result = worker_new(place, i, &worker);
        if (result == 0)
            g_ptr_array_add(crew->workers, worker);
    }
    return result;
}

struct crew *crew_new(const struct sampler_options *options, struct dso_cache *cache,
                      GError **error)
{
    struct sampler *sampler = sampler_new(options, error);
    if (!sampler)
        return NULL;
    struct crew *crew = g_new(struct crew, 1);
    *crew = (struct crew){
        .place = {.sampler = sampler, .table = process_table_new(), .cache = cache},
        .workers = g_ptr_array_new_with_free_func((GDestroyNotify)worker_free),
    };
    int result = start_threads(crew, options);
    if (result < 0)
        g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(-result),
                    "cannot start sampling: %s", g_strerror(-result));
    else if (sampler_start(sampler, error))
        return crew;
    crew_free(crew);
    return NULL;
}

void crew_free(struct crew *crew)
{
    if (!crew)
        return;
    g_ptr_array_unref(crew->workers);
    tracker_free(crew->place.tracker);
    loader_free(crew->place.loader);
    process_table_free(crew->place.table);
    sampler_free(crew->place.sampler);
    g_free(crew);
}
