#include "daemon/service/upkeep.h"

#include <malloc.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/stream.h"

#define SHORTEST_TICK_MS 2000
#define LONGEST_TICK_MS 5000
#define LONGEST_PERIOD_MS 16000
/* A window this late means that a thread is stuck, and the watchdog should restart the daemon. */
#define STUCK_US (5 * G_TIME_SPAN_MINUTE)

static double online_cpus(void)
{
    return (double)sysconf(_SC_NPROCESSORS_ONLN);
}

static struct budget_limits limits_of(const struct config *config)
{
    return (struct budget_limits){config->cpu_limit * online_cpus(), config->memory_limit,
                                  config->frequency, pipeline_cache_bytes(config)};
}

static void apply_budget(struct upkeep *upkeep, const struct budget_period *period)
{
    struct server *server = upkeep->server;
    struct budget_limits limits = limits_of(server->config);
    unsigned before = upkeep->budget.frequency;
    budget_review(&upkeep->budget, &limits, period);
    if (upkeep->budget.frequency != before && server->continuous[PROFILE_CPU].feed)
        g_message("sampling at %u Hz, after using %.3g%% of the machine and %u MB",
                  upkeep->budget.frequency, upkeep->cpu_share * 100,
                  (unsigned)(period->memory_bytes >> 20));

    dso_cache_set_limit(server->pipeline->cache, upkeep->budget.cache_bytes);
    bool over = period->memory_bytes > limits.memory_bytes;
    if (over)
        dso_cache_sweep(server->pipeline->cache);
    if (over || period->on_demand)
        malloc_trim(0);
}

static void review(struct upkeep *upkeep)
{
    const struct config *config = upkeep->server->config;
    int64_t elapsed_ms = (g_get_monotonic_time() - upkeep->reviewed.time_us) / 1000;
    if (elapsed_ms < MIN(config->interval_ms, LONGEST_PERIOD_MS) - SHORTEST_TICK_MS / 4)
        return;
    /* This also reaps the readers of debug information that have exited. */
    dso_namer_read_stats(upkeep->server->pipeline->dso_namer, &(struct dso_namer_stats){0});
    struct usage now = usage_measure(upkeep->server);
    struct budget_period period = {
        .seconds = (double)MAX(elapsed_ms, 1) / 1000,
        .cpu_seconds = now.cpu_seconds - upkeep->reviewed.cpu_seconds,
        .memory_bytes = now.memory_bytes,
        .on_demand = upkeep->on_demand,
    };
    struct stream_counts streams = server_count_streams(upkeep->server);
    upkeep->on_demand = streams.attachments || streams.queries;
    upkeep->reviewed = now;
    upkeep->cpu_share = period.cpu_seconds / period.seconds / online_cpus();
    apply_budget(upkeep, &period);
}

static bool windows_are_coming(const struct server *server)
{
    const struct continuous *cpu = &server->continuous[PROFILE_CPU];
    return !cpu->tap || g_get_monotonic_time() - cpu->delivered_us <
                            server->config->interval_ms * 1000 + STUCK_US;
}

static void adapt(struct upkeep *upkeep)
{
    struct server *server = upkeep->server;
    for (size_t kind = 0; kind < G_N_ELEMENTS(server->continuous); kind++)
        continuous_adapt(&server->continuous[kind], upkeep->budget.frequency);
    for (GList *link = server->sessions; link; link = link->next)
        stream_adapt(((struct session *)link->data)->stream);
}

static gboolean on_tick(void *context);

/* It ticks no faster than windows come, so that an idle machine can stay asleep. */
static void schedule(struct upkeep *upkeep)
{
    const struct config *config = upkeep->server->config;
    uint64_t wait_ms = config->private_fd >= 0 || upkeep->on_demand
                           ? SHORTEST_TICK_MS
                           : CLAMP(config->interval_ms, SHORTEST_TICK_MS, LONGEST_TICK_MS);
    if (upkeep->watchdog_us)
        wait_ms = MIN(wait_ms, upkeep->watchdog_us / 1000 / 4);
    upkeep->timer = g_timeout_add(wait_ms, on_tick, upkeep);
}

static gboolean on_tick(void *context)
{
    struct upkeep *upkeep = context;
    if (upkeep->server->config->private_fd < 0)
        review(upkeep);
    adapt(upkeep);
    if (upkeep->watchdog_us && windows_are_coming(upkeep->server))
        sd_notify(false, "WATCHDOG=1");
    schedule(upkeep);
    return G_SOURCE_REMOVE;
}

void upkeep_reset_budget(struct upkeep *upkeep)
{
    struct budget_limits limits = limits_of(upkeep->server->config);
    budget_reset(&upkeep->budget, &limits);
    adapt(upkeep);
    upkeep->reviewed = usage_measure(upkeep->server);
}

void upkeep_start(struct upkeep *upkeep, struct server *server)
{
    *upkeep = (struct upkeep){.server = server, .cpu_share = -1};
    if (server->config->private_fd < 0) {
        sd_watchdog_enabled(false, &upkeep->watchdog_us);
        upkeep_reset_budget(upkeep);
    }
    schedule(upkeep);
}

void upkeep_stop(struct upkeep *upkeep)
{
    g_clear_handle_id(&upkeep->timer, g_source_remove);
}
