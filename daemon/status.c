#include "daemon/status.h"

#include <unistd.h>

#include "collectors/descriptor.h"
#include "daemon/stream.h"
#include "proto/protocol.h"
#include "unwind/quarantine.h"

static void set_integer(json_t *object, const char *key, uint64_t value)
{
    json_object_set_new(object, key, json_integer((json_int_t)value));
}

static json_t *any_text(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}

static json_t *describe_continuous(const struct server *server, enum profile_kind kind)
{
    const struct continuous *continuous = &server->continuous[kind];
    if (!continuous->feed)
        return json_null();
    struct job *job = feed_job(continuous->feed);
    const struct job_options *options = job_options(job);
    const struct sampler_info *info = job_sampler_info(job);
    struct job_stats stats;
    job_read_stats(job, &stats);

    json_t *json = json_pack(
        "{so sb sf}", "target", any_text(options->target ? options->target : "the whole machine"),
        "bpf", info->bpf, "samples_per_second", continuous->samples_per_second);
    set_integer(json, "frequency", options->sampling.frequency);
    set_integer(json, "interval_ms", server->config->interval_ms);
    set_integer(json, "cpus", info->lanes);
    set_integer(json, "workers", stats.workers);
    set_integer(json, "ring_bytes", info->ring_bytes);
    set_integer(json, "seq", continuous->seq);
    set_integer(json, "windows", continuous->windows);
    set_integer(json, "samples", stats.counted.samples);
    set_integer(json, "incomplete", stats.counted.incomplete);
    set_integer(json, "kernel_only", stats.counted.kernel_only);
    set_integer(json, "lost", stats.lost);
    set_integer(json, "processes", stats.tracker.processes);
    set_integer(json, "overflows", stats.tracker.overflows);
    return json;
}

static json_t *describe_cache(struct dso_cache *cache)
{
    struct dso_cache_stats stats;
    dso_cache_read_stats(cache, &stats);
    return json_pack("{sI sI sI sI sI}", "files", (json_int_t)stats.files, "loaded",
                     (json_int_t)stats.loaded, "rules", (json_int_t)stats.rules, "bytes",
                     (json_int_t)stats.bytes, "evictions", (json_int_t)stats.evictions);
}

static json_t *describe_naming(struct dso_namer *namer)
{
    struct dso_namer_stats stats;
    dso_namer_read_stats(namer, &stats);
    json_t *json = json_object();
    set_integer(json, "addresses", stats.addresses);
    set_integer(json, "children", stats.children);
    set_integer(json, "child_cpu_ms", stats.child_cpu_ns / 1000000);
    set_integer(json, "child_peak_bytes", stats.child_peak_bytes);
    return json;
}

static json_t *describe_history(const struct history_state *state)
{
    json_t *json = json_pack("{so}", "directory", any_text(state->directory));
    set_integer(json, "bytes", state->bytes);
    if (state->oldest_ms > 0)
        set_integer(json, "oldest_ms", state->oldest_ms);
    set_integer(json, "stored_windows", state->stored);
    set_integer(json, "failed_windows", state->failed);
    return json;
}

/* There is no problem if `detail` is NULL. */
static void add_problem(json_t *problems, const char *what, const char *detail, const char *fix)
{
    if (!detail)
        return;
    g_autofree char *text = g_strdup_printf("%s%s. Fix: %s", what, detail, fix);
    json_array_append_new(problems, any_text(text));
}

static bool has_network(void)
{
    auto_close int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return probe >= 0;
}

static json_t *list_problems(const struct server *server, const struct history_state *history,
                             const struct usage *usage)
{
    const struct config *config = server->config;
    json_t *problems = json_array();
    add_problem(problems, "", server->reload_problem,
                "see 'profd --check', then reload or restart profd");
    for (size_t kind = 0; kind < G_N_ELEMENTS(server->continuous); kind++)
        add_problem(problems, "sampling is impaired: ", server->continuous[kind].problem,
                    "mend that or change profd.conf, then restart profd");

    add_problem(problems, "history is not being stored: ",
                config->history && server->history_error ? server->history_error->message
                                                         : history->problem,
                "give profd's user a state directory with room, and move a bad file out of it");
    add_problem(problems, "a damaged history was set aside as " HISTORY_DAMAGED_FILE " in ",
                history->has_damaged_file ? history->directory : NULL,
                "check the disk, then move that file away");
    add_problem(problems, "set aside after crashing or hanging profd: ", quarantine_summary(),
                "report it as a bug; to try again, delete " QUARANTINE_FILE
                " in the state directory and restart profd");

    add_problem(problems, "there is no network to reach ",
                config->debuginfod_urls && !has_network() ? config->debuginfod_urls : NULL,
                "let the unit use it, as profd.conf(5) shows");

    bool slowed =
        server->continuous[PROFILE_CPU].feed && server->upkeep.budget.frequency < config->frequency;
    add_problem(problems, "", slowed ? "the rate is lowered to keep within the budget" : NULL,
                "raise cpu-limit or memory-limit in profd.conf, or lower frequency");
    add_problem(problems, "",
                usage->memory_bytes > config->memory_limit ? "memory is over its limit" : NULL,
                "raise memory-limit in profd.conf");
    return problems;
}

static void add_cost(json_t *status, const struct server *server, const struct usage *usage)
{
    int64_t uptime_ms = (usage->time_us - server->start_us) / 1000;
    double share = server->upkeep.cpu_share;
    if (share < 0)
        share = usage->cpu_seconds * 1000 / (double)MAX(uptime_ms, 1000) /
                (double)sysconf(_SC_NPROCESSORS_ONLN);
    set_integer(status, "uptime_ms", uptime_ms);
    set_integer(status, "cpu_ms", (uint64_t)(usage->cpu_seconds * 1000));
    json_object_set_new(status, "cpu_share", json_real(share));
    json_object_set_new(status, "cpu_limit", json_real(server->config->cpu_limit));
    set_integer(status, "memory_bytes", usage->memory_bytes);
    set_integer(status, "memory_limit", server->config->memory_limit);
}

json_t *status_describe(const struct server *server)
{
    struct usage usage = usage_measure(server);
    struct history_state history = {0};
    if (server->history)
        history = history_read_state(server->history);
    json_t *status = json_pack("{ss si ss si so so so so so}", "type", "status", "protocol",
                               PROTOCOL_VERSION, "version", PACKAGE_VERSION, "pid", getpid(),
                               "continuous", describe_continuous(server, PROFILE_CPU), "off_cpu",
                               describe_continuous(server, PROFILE_OFF_CPU), "cache",
                               describe_cache(server->pipeline->cache), "history",
                               server->history ? describe_history(&history) : json_null(),
                               "problems", list_problems(server, &history, &usage));
    json_object_set_new(status, "naming", describe_naming(server->pipeline->dso_namer));
    add_cost(status, server, &usage);
    set_integer(status, "clients", g_list_length(server->sessions));
    set_integer(status, "attachments", server_count_streams(server).attachments);
    set_integer(status, "refused_clients", server->refused_clients);
    set_integer(status, "missed_windows", server->missed_windows);
    return status;
}
