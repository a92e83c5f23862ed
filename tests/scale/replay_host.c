/*
 * Replays a synthetic host through a real job: tracker, workers, loader, namer and helper. Each
 * second's records are written at once, and the next follow as soon as those are counted. Prints a
 * line of JSON after the processes have started, after the first window, and after the rest.
 */
#include <err.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "collectors/clock.h"
#include "collectors/privileged.h"
#include "daemon/connection.h"
#include "daemon/job.h"
#include "proto/profile_json.h"
#include "tests/scale/host.h"
#include "tests/scale/kernel.h"

#define POLL_US 5000
#define RACING_SWEEPS 8
#define WORK_BYTES (256 << 20)
#define CACHE_LINE_BYTES 64
#define PROCESSES_PER_START 100 /* in a second */

static struct host_size size = {256, 20000, 5000};
static unsigned frequency = 99, window_seconds = 10, window_count = 3, cache_bytes;
static gboolean folded, real_time;

static const GOptionEntry options[] = {
    {"cpus", 0, 0, G_OPTION_ARG_INT, &size.cpus, NULL, NULL},
    {"processes", 0, 0, G_OPTION_ARG_INT, &size.processes, NULL, NULL},
    {"dsos", 0, 0, G_OPTION_ARG_INT, &size.dsos, NULL, NULL},
    {"frequency", 0, 0, G_OPTION_ARG_INT, &frequency, NULL, NULL},
    {"seconds", 0, 0, G_OPTION_ARG_INT, &window_seconds, "Of a window", NULL},
    {"windows", 0, 0, G_OPTION_ARG_INT, &window_count, NULL, NULL},
    {"cache", 0, 0, G_OPTION_ARG_INT, &cache_bytes, "Bytes, enforced while workers run", NULL},
    {"folded", 0, 0, G_OPTION_ARG_INT, &folded, "1 for folded windows, not tables", NULL},
    {"real-time", 0, 0, G_OPTION_ARG_INT, &real_time, "1 to keep busy until each second is over",
     NULL},
    {0},
};

struct replay {
    struct host *host;
    struct pipeline *pipeline;
    struct job *job;
    uint64_t slices;

    /* Since the start. */
    uint64_t written, right, wrong, lost, stacks, nodes, json_bytes, json_ns;
};

static uint64_t cpu_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static void take_slice(struct profile *slice, uint64_t cut, void *context)
{
    struct replay *replay = context;
    g_autoptr(Profile) window = slice;
    size_t count;
    const struct profile_entry *entries = profile_get_entries(window, 0, &count);
    for (size_t i = 0; i < count; i++)
        *(host_recognizes(replay->host, window, entries[i].stack) ? &replay->right
                                                                  : &replay->wrong) +=
            (uint64_t)entries[i].count;
    replay->lost += profile_last_window(window)->lost;
    replay->stacks += count;
    replay->nodes += profile_sizes(window).nodes;
    replay->slices = cut;

    uint64_t start_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID);
    g_autoptr(GBytes) line = message_to_line(
        profile_window_to_json(window, 0, NULL, folded ? WINDOW_FOLDED : WINDOW_DETAIL));
    replay->json_bytes += g_bytes_get_size(line);
    replay->json_ns += cpu_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

static void await_slices(struct replay *replay)
{
    while (replay->slices < job_cut_count(replay->job))
        g_main_context_iteration(NULL, true);
}

static void await_counting(struct replay *replay)
{
    for (unsigned round = 0;; round++, g_usleep(POLL_US)) {
        /* Not for ever, or a sample might never have all its files loaded at once. */
        if (cache_bytes && round < RACING_SWEEPS)
            dso_cache_sweep(replay->pipeline->cache);
        struct job_stats stats;
        job_read_stats(replay->job, &stats);
        if (stats.counted.samples + stats.lost >= replay->written)
            return;
    }
}

/* A busy host's own work leaves nothing of profd's in the processor's caches. */
static void work_until(uint64_t end_ns)
{
    /* Shared, so that it does not count as heap. */
    static uint8_t *memory;
    if (!memory)
        memory = mmap(NULL, WORK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    do
        for (size_t at = 0; at < WORK_BYTES; at += CACHE_LINE_BYTES)
            memory[at]++;
    while (monotonic_ns() < end_ns);
}

static void play_window(struct replay *replay)
{
    for (unsigned second = 0; second < window_seconds; second++) {
        uint64_t end_ns = monotonic_ns() + NS_PER_SECOND;
        host_start_processes(replay->host, size.processes / PROCESSES_PER_START);
        kernel_flush(RING_PROCESSES);
        host_sample(replay->host, frequency);
        replay->written += (uint64_t)frequency * size.cpus;
        if (real_time)
            work_until(end_ns);
        kernel_flush(RING_SAMPLES);
        await_counting(replay);
    }
    job_cut(replay->job, false);
    /* With a tiny cache the point is races, so naming overlaps the next window. */
    if (!cache_bytes)
        await_slices(replay);
}

static char *read_task_file(const char *tid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/self/task/%s/%s", tid, name);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? g_strchomp(text) : g_strdup("");
}

static void add_integer(json_t *object, const char *key, uint64_t value)
{
    json_int_t sum = json_integer_value(json_object_get(object, key)) + (json_int_t)value;
    json_object_set_new(object, key, json_integer(sum));
}

/* Of the main thread, which plays the kernel, only the making of JSON counts. */
static json_t *describe_cpu_time(const struct replay *replay)
{
    json_t *times = json_object();
    g_autoptr(GDir) threads = g_dir_open("/proc/self/task", 0, NULL);
    for (const char *tid; (tid = g_dir_read_name(threads));) {
        g_autofree char *name = read_task_file(tid, "comm");
        g_autofree char *schedule = read_task_file(tid, "schedstat");
        if (g_str_has_prefix(name, "profd-"))
            add_integer(times, name + strlen("profd-"), g_ascii_strtoull(schedule, NULL, 10));
    }
    clockid_t helper;
    clock_getcpuclockid(privileged_pid(), &helper);
    add_integer(times, "helper", cpu_ns(helper));
    add_integer(times, "json", replay->json_ns);
    struct dso_namer_stats naming;
    dso_namer_read_stats(replay->pipeline->dso_namer, &naming);
    add_integer(times, "readers", naming.child_cpu_ns);
    return times;
}

static unsigned count_descriptors(void)
{
    g_autoptr(GDir) descriptors = g_dir_open("/proc/self/fd", 0, NULL);
    unsigned count = 0;
    while (g_dir_read_name(descriptors))
        count++;
    return count;
}

static uint64_t heap_bytes(void)
{
    g_autofree char *status = procfs_read_text(procfs_open(getpid(), getpid(), PROC_STATUS));
    return g_ascii_strtoull(strstr(status, "RssAnon:") + strlen("RssAnon:"), NULL, 10) << 10;
}

static void report(struct replay *replay)
{
    await_slices(replay);
    struct job_stats stats;
    job_read_stats(replay->job, &stats);
    struct dso_cache_stats cache;
    dso_cache_read_stats(replay->pipeline->cache, &cache);

    json_auto_t *line = json_pack("{so}", "cpu_ns", describe_cpu_time(replay));
    add_integer(line, "written", replay->written);
    add_integer(line, "right", replay->right);
    add_integer(line, "wrong", replay->wrong);
    add_integer(line, "lost", replay->lost);
    add_integer(line, "stacks", replay->stacks);
    add_integer(line, "nodes", replay->nodes);
    add_integer(line, "json_bytes", replay->json_bytes);
    add_integer(line, "draining_ns", kernel_draining_ns());
    add_integer(line, "workers", stats.workers);
    add_integer(line, "ring_bytes", job_sampler_info(replay->job)->ring_bytes);
    add_integer(line, "heap_bytes", heap_bytes());
    add_integer(line, "descriptors", count_descriptors());
    add_integer(line, "files", cache.files);
    add_integer(line, "cache_bytes", cache.bytes);
    add_integer(line, "evictions", cache.evictions);
    json_dumpf(line, stdout, 0);
    puts("");
    fflush(stdout);
}

/* The directory stands for a cgroup that is empty at first. */
static struct job *start_job(struct replay *replay, const char *directory)
{
    struct job_options wanted = {
        .sampling = {.scope = SCOPE_CGROUP, .cgroup = directory, .frequency = frequency},
        .kind = PROFILE_CPU,
        .continuous = true,
        .event = DEFAULT_EVENT,
    };
    event_spec_parse(wanted.event, &wanted.sampling.event, NULL);
    kernel_set_cpus(size.cpus);
    GError *error = NULL;
    struct job *job = job_new(replay->pipeline, &wanted, take_slice, replay, &error);
    if (!job)
        errx(1, "%s", error->message);
    return job;
}

static void play(struct replay *replay)
{
    host_start_processes(replay->host, size.processes);
    kernel_flush(RING_PROCESSES);
    report(replay);
    play_window(replay);
    report(replay);
    for (unsigned window = 1; window < window_count; window++)
        play_window(replay);
    report(replay);
}

int main(int argc, char **argv)
{
    if (argc > 1 && g_str_equal(argv[1], DEBUG_READER_ARGUMENT))
        return debug_reader_main(argc, argv);
    g_autoptr(GOptionContext) parser = g_option_context_new("DIRECTORY");
    g_option_context_add_main_entries(parser, options, NULL);
    if (!g_option_context_parse(parser, &argc, &argv, NULL) || argc != 2)
        errx(2, "%s", g_option_context_get_help(parser, true, NULL));

    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    mallopt(M_ARENA_MAX, 1);
    if (privileged_start() < 0)
        errx(1, "cannot start the helper");

    struct config config = {.private_fd = -1,
                            .memory_limit = config_default_memory_limit(size.cpus)};
    struct replay replay = {.host = host_new(argv[1], size), .pipeline = pipeline_new(&config)};
    if (cache_bytes)
        dso_cache_set_limit(replay.pipeline->cache, cache_bytes);
    replay.job = start_job(&replay, argv[1]);
    play(&replay);
    job_free(replay.job);
    pipeline_free(replay.pipeline);
    host_free(replay.host);
    privileged_stop();
    return 0;
}
