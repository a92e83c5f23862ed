#include "daemon/service/continuous.h"

#include "daemon/service/cgroup_dir.h"
#include "daemon/stream.h"
#include "proto/profile_totals.h"

static void on_window(struct profile *window, bool last, void *context)
{
    struct continuous *continuous = context;
    struct server *server = continuous->server;
    struct profile_summary summary = profile_summarize(window);
    profile_last_window(window)->seq = ++continuous->seq;
    continuous->windows++;
    continuous->samples_per_second = summary.samples * 1000 / (double)MAX(summary.covered_ms, 1);
    continuous->delivered_us = g_get_monotonic_time();

    const struct config *config = server->config;
    struct history_limits limits = {
        config->history_max_age_ms, config->history_max_bytes,
        MIN(history_dictionary_bytes(job_sampler_info(feed_job(continuous->feed))->lanes),
            config->memory_limit / 8)};
    bool taken = server->history && history_append(server->history, window, &limits);
    streams_broadcast(server->sessions, window, last);
    if (!taken)
        profile_free(window);
    if (last) {
        g_clear_pointer(&continuous->tap, tap_free);
        server_check_stopped(server);
    }
}

bool continuous_start(struct continuous *continuous, struct server *server, enum profile_kind kind,
                      GError **error)
{
    const struct config *config = server->config;
    *continuous = (struct continuous){
        .server = server,
        .kind = kind,
        .seq = server->history ? history_last_seq(server->history, kind) : 0,
        .delivered_us = g_get_monotonic_time(),
    };
    g_autofree char *directory = config->cgroup ? cgroup_dir_of_path(config->cgroup, error) : NULL;
    if (config->cgroup && !directory)
        return false;
    struct job_options options = {
        .sampling = {.scope = directory ? SCOPE_CGROUP : SCOPE_MACHINE,
                     .cgroup = directory,
                     .frequency = config->frequency,
                     .bpf = config->bpf},
        .kind = kind,
        .continuous = true,
        .target = directory,
        .event = DEFAULT_EVENT,
    };
    event_spec_parse(options.event, &options.sampling.event, NULL);
    continuous->feed = feed_new(server->pipeline, &options, error);
    if (!continuous->feed)
        return false;
    continuous->tap =
        tap_new(continuous->feed, &(struct tap_options){.interval_ms = config->interval_ms},
                on_window, continuous);
    return true;
}

void continuous_clear(struct continuous *continuous)
{
    tap_free(continuous->tap);
    feed_free(continuous->feed);
    g_free(continuous->problem);
}

void continuous_adapt(struct continuous *continuous, unsigned frequency)
{
    if (!continuous->feed)
        return;
    g_autoptr(GError) error = NULL;
    if (!feed_adapt(continuous->feed, frequency, &error) && !continuous->problem)
        g_warning("sampling is impaired: %s", error->message);
    g_free(continuous->problem);
    continuous->problem = error ? g_strdup(error->message) : NULL;
}
