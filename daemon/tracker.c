#include "daemon/tracker.h"

#include <fcntl.h>
#include <signal.h>

#include "collectors/clock.h"
#include "collectors/descriptor.h"
#include "collectors/procfs.h"
#include "daemon/catalog.h"
#include "daemon/mailbox.h"
#include "daemon/snapshot.h"

#define CATCH_UP_WAIT_NS (10 * NS_PER_MS)
/* A program's start is a burst of events, and one wake-up can serve it. */
#define BURST_PAUSE_US 1000
/* Processes read from /proc between two looks at the rings. */
#define SCAN_BATCH 8
#define MAX_DOUBT_DOUBLINGS 6

struct errand {
    enum {
        ERRAND_CATCH_UP,
        ERRAND_MEET,
        ERRAND_DOUBT,
        ERRAND_SWEEP,
        ERRAND_STOP
    } type;
    uint32_t pid;
    uint64_t time_ns;
};

struct tracker {
    struct sampler *sampler;
    struct process_table *table;
    struct dso_cache *cache;
    struct catalog *catalog;
    GArray *to_meet, *to_doubt; /* PIDs to read from /proc as time allows */
    bool had_events;

    struct mailbox errands;
    int epoll;
    GThread *thread;

    pthread_mutex_t lock;
    pthread_cond_t advanced;
    uint64_t applied_ns;
    _Atomic uint64_t processes, overflows;
};

static struct image *meet(struct tracker *tracker, uint32_t pid)
{
    if (!process_table_find(tracker->table, pid, FOREVER))
        process_table_add(tracker->table, snapshot_take(tracker->catalog, pid, NULL, 0));
    return process_table_find(tracker->table, pid, FOREVER);
}

static void doubt(struct tracker *tracker, uint32_t pid)
{
    uint64_t now = monotonic_ns();
    struct image *before = process_table_find(tracker->table, pid, FOREVER);
    if (!before)
        return;
    struct image *image = snapshot_take(tracker->catalog, pid, before, now);
    /* Some files can never be opened, so ask ever less often. */
    uint64_t pause_ns = NS_PER_SECOND << MIN(before->doubts, MAX_DOUBT_DOUBLINGS);
    image->trusted_until_ns = before->trusted_until_ns = now + pause_ns;
    image->doubts = ++before->doubts;
    if (image->space.count > 0)
        process_table_add(tracker->table, image);
    else
        image_free(image);
}

static void apply_event(const struct process_event *event, void *context)
{
    struct tracker *tracker = context;
    tracker->had_events = true;
    /* A task outside our PID namespace has no number in it. */
    if (event->pid == 0)
        return;

    struct code *code = NULL;
    if (event->type == PROCESS_FORK)
        meet(tracker, event->parent_pid);
    else if (event->type == PROCESS_MAP)
        code = catalog_find(tracker->catalog, meet(tracker, event->pid), &event->map);
    else if (event->type != PROCESS_EXEC)
        meet(tracker, event->pid);
    process_table_apply(tracker->table, event, code);
    code_unref(code);

    bool new_process = event->type == PROCESS_FORK && event->pid != event->parent_pid;
    if (new_process || event->type == PROCESS_MAP)
        catalog_follow_jit(tracker->catalog, meet(tracker, event->pid),
                           new_process ? NULL : &event->map);
    if (new_process || event->type == PROCESS_EXEC)
        meet(tracker, event->pid)->identity->running = true;
    /* Service managers and container runtimes move a process just before its exec. */
    if (event->type == PROCESS_EXEC)
        identity_refresh(meet(tracker, event->pid)->identity);
}

static void apply_events(struct tracker *tracker)
{
    uint64_t now = monotonic_ns();
    if (!sampler_read_processes(tracker->sampler, now, apply_event, tracker)) {
        tracker->overflows++;
        g_array_unref(tracker->to_doubt);
        tracker->to_doubt = process_table_running(tracker->table);
    }
    pthread_mutex_lock(&tracker->lock);
    tracker->applied_ns = now;
    pthread_cond_broadcast(&tracker->advanced);
    pthread_mutex_unlock(&tracker->lock);
}

static void sweep(struct tracker *tracker, uint64_t time_ns)
{
    /* No exit is reported for a process that has left the cgroup, or after an overflow. */
    g_autoptr(GArray) running = process_table_running(tracker->table);
    for (unsigned i = 0; i < running->len; i++) {
        uint32_t pid = g_array_index(running, uint32_t, i);
        if (pid > 0 && kill((pid_t)pid, 0) < 0 && errno == ESRCH)
            process_table_end(tracker->table, pid, monotonic_ns());
    }
    tracker->processes = process_table_sweep(tracker->table, time_ns);
    catalog_sweep(tracker->catalog);
    dso_cache_sweep(tracker->cache);
}

static bool pop_pid(GArray *pids, uint32_t *pid)
{
    if (pids->len == 0)
        return false;
    *pid = g_array_index(pids, uint32_t, pids->len - 1);
    g_array_set_size(pids, pids->len - 1);
    return true;
}

/* Returns true if there is more to read. */
static bool scan_some(struct tracker *tracker)
{
    for (int i = 0; i < SCAN_BATCH; i++) {
        uint32_t pid;
        if (pop_pid(tracker->to_doubt, &pid))
            doubt(tracker, pid);
        else if (pop_pid(tracker->to_meet, &pid))
            meet(tracker, pid);
        else
            return false;
    }
    return true;
}

/* Returns false when it is time to stop. */
static bool run_errands(struct tracker *tracker)
{
    for (;;) {
        g_autofree struct errand *errand = mailbox_take(&tracker->errands);
        if (!errand || errand->type == ERRAND_STOP)
            return !errand;
        /* The errand may be about something that the latest events explain. */
        apply_events(tracker);
        if (errand->type == ERRAND_MEET)
            meet(tracker, errand->pid);
        else if (errand->type == ERRAND_DOUBT)
            doubt(tracker, errand->pid);
        else if (errand->type == ERRAND_SWEEP)
            sweep(tracker, errand->time_ns);
    }
}

static void *run(void *context)
{
    struct tracker *tracker = context;
    while (run_errands(tracker)) {
        tracker->had_events = false;
        apply_events(tracker);
        if (scan_some(tracker))
            continue;
        if (tracker->had_events)
            g_usleep(BURST_PAUSE_US);
        else
            epoll_sleep(tracker->epoll, -1);
    }
    return NULL;
}

static void find_targets(struct tracker *tracker, const struct sampler_options *options)
{
    if (options->scope == SCOPE_MACHINE)
        procfs_list_ids(open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC), tracker->to_meet);
    else if (options->scope == SCOPE_CGROUP)
        procfs_list_cgroup(options->cgroup, tracker->to_meet);
    else if (!options->on_exec)
        image_view(meet(tracker, options->pid));
}

int tracker_new(const struct sampler_options *options, struct sampler *sampler,
                struct process_table *table, struct dso_cache *cache, struct tracker **made)
{
    struct tracker *tracker = g_new(struct tracker, 1);
    *tracker = (struct tracker){
        .sampler = sampler,
        .table = table,
        .cache = cache,
        .catalog = catalog_new(cache),
        .to_meet = g_array_new(false, false, sizeof(uint32_t)),
        .to_doubt = g_array_new(false, false, sizeof(uint32_t)),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .advanced = PTHREAD_COND_INITIALIZER,
    };
    mailbox_init(&tracker->errands);
    int result = tracker->epoll = mailbox_new_epoll(&tracker->errands);
    for (size_t lane = 0; lane < sampler_info(sampler)->lanes && result >= 0; lane++)
        result = epoll_watch(tracker->epoll, sampler_process_fd(sampler, lane));
    if (result < 0) {
        tracker_free(tracker);
        return result;
    }
    find_targets(tracker, options);
    tracker->thread = g_thread_new("profd-tracker", run, tracker);
    *made = tracker;
    return 0;
}

static void post(struct tracker *tracker, struct errand errand)
{
    mailbox_post(&tracker->errands, g_memdup2(&errand, sizeof errand));
}

void tracker_free(struct tracker *tracker)
{
    if (!tracker)
        return;
    if (tracker->thread) {
        post(tracker, (struct errand){.type = ERRAND_STOP});
        g_thread_join(tracker->thread);
    }
    descriptor_clear(&tracker->epoll);
    mailbox_destroy(&tracker->errands, g_free);
    g_array_unref(tracker->to_meet);
    g_array_unref(tracker->to_doubt);
    catalog_free(tracker->catalog);
    g_free(tracker);
}

uint64_t tracker_catch_up(struct tracker *tracker, uint64_t time_ns)
{
    if (!sampler_processes_pending(tracker->sampler))
        return time_ns;
    post(tracker, (struct errand){.type = ERRAND_CATCH_UP});

    uint64_t limit = time_ns + CATCH_UP_WAIT_NS;
    struct timespec deadline = {(time_t)(limit / NS_PER_SECOND), (long)(limit % NS_PER_SECOND)};
    pthread_mutex_lock(&tracker->lock);
    while (tracker->applied_ns < time_ns &&
           pthread_cond_clockwait(&tracker->advanced, &tracker->lock, CLOCK_MONOTONIC, &deadline) ==
               0)
        continue;
    uint64_t applied_ns = tracker->applied_ns;
    pthread_mutex_unlock(&tracker->lock);
    return applied_ns;
}

void tracker_meet(struct tracker *tracker, uint32_t pid)
{
    post(tracker, (struct errand){.type = ERRAND_MEET, .pid = pid});
}

void tracker_doubt(struct tracker *tracker, uint32_t pid)
{
    post(tracker, (struct errand){.type = ERRAND_DOUBT, .pid = pid});
}

void tracker_sweep(struct tracker *tracker, uint64_t time_ns)
{
    post(tracker, (struct errand){.type = ERRAND_SWEEP, .time_ns = time_ns});
}

void tracker_read_stats(struct tracker *tracker, struct tracker_stats *stats)
{
    *stats = (struct tracker_stats){tracker->processes, tracker->overflows};
}
