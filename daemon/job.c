#include "daemon/job.h"

#include <glib-unix.h>

#include "collectors/clock.h"
#include "daemon/crew.h"
#include "daemon/mailbox.h"
#include "daemon/naming.h"

/* How long after its end a process is kept for samples that waited for a file. */
#define AFTERLIFE_NS (2 * NS_PER_SECOND)
#define CLOCK_STEP_MS 1000
/* About four minutes of an attach, or 10 MB. */
#define MAX_WAITING_CUTS 18
#define MAX_WAITING_SIZE 65536

/* A slice on its way from the workers, through naming, to the main loop. */
struct cut {
    struct job *job;
    uint64_t number, time_ns;
    bool last;
    struct profile *slice;
    struct sampler_totals totals; /* of this slice alone */

    pthread_mutex_t lock; /* for these three, until the last worker has reported */
    GPtrArray *parts;
    size_t parts_due;
    uint64_t dropped;
};

struct job {
    struct pipeline *pipeline;
    struct job_options options;
    GStringChunk *strings;
    slice_fn *receive;
    void *context;

    struct crew *crew;
    struct sampler_totals totals_at_cut; /* of this crew */
    struct job_stats earlier_crews;
    uint64_t cuts, cut_ns;
    int64_t cut_ms;

    struct mailbox to_name; /* cuts, and then the job itself to stop */
    struct mailbox named;
    GThread *namer;
    int64_t unseen_ns; /* the namer's own; see account_for_time() */
    guint watch;
};

static void cut_free(void *item)
{
    struct cut *cut = item;
    profile_free(cut->slice);
    g_ptr_array_unref(cut->parts);
    g_free(cut);
}

static void receive_part(struct counts *counts, uint64_t dropped, void *context)
{
    struct cut *cut = context;
    pthread_mutex_lock(&cut->lock);
    g_ptr_array_add(cut->parts, counts);
    cut->dropped += dropped;
    bool complete = --cut->parts_due == 0;
    pthread_mutex_unlock(&cut->lock);
    if (complete)
        mailbox_post(&cut->job->to_name, cut);
}

/* Compares the time that the samples stand for with the time that really passed. */
static void account_for_time(struct job *job, const struct cut *cut)
{
    struct profile_window *window = profile_last_window(cut->slice);
    const struct profile_info *info = profile_get_info(cut->slice);
    if (info->kind != PROFILE_CPU || info->counts_events)
        return;
    size_t count;
    const struct profile_entry *entries = profile_get_entries(cut->slice, 0, &count);
    uint64_t samples = window->lost;
    for (size_t i = 0; i < count; i++)
        samples += (uint64_t)entries[i].count;

    if (samples > 0)
        window->period_ns += cut->totals.throttled_ns / samples;
    if (!info->user_only)
        return;
    /* The clock runs in the kernel too. A sample that falls just after a cut leaves a debt. */
    job->unseen_ns += (int64_t)cut->totals.counted - (int64_t)(samples * window->period_ns);
    window->missed_system_ns = MAX(job->unseen_ns, 0);
    job->unseen_ns = MIN(job->unseen_ns, 0);
}

static void name_cut(struct job *job, struct cut *cut)
{
    (job->options.continuous ? naming_fill_thriftily : naming_fill)(job->pipeline, cut->parts,
                                                                    cut->slice);
    g_ptr_array_set_size(cut->parts, 0);
    profile_last_window(cut->slice)->lost = cut->totals.lost + cut->dropped;
    account_for_time(job, cut);
    mailbox_post(&job->named, cut);
}

/* Whether the oldest of the unnamed cuts should wait for names that a runtime has yet to write. */
static bool should_wait(const struct job *job, const GQueue *cuts)
{
    const struct cut *oldest = cuts->head->data, *newest = cuts->tail->data;
    size_t size = 0;
    for (const GList *link = cuts->head; link; link = link->next)
        size += naming_size(((struct cut *)link->data)->parts);
    return job->options.patient && !newest->last && cuts->length <= MAX_WAITING_CUTS &&
           size <= MAX_WAITING_SIZE && naming_awaits_jit_file(oldest->parts);
}

static void *name_cuts(void *context)
{
    struct job *job = context;
    GQueue cuts = G_QUEUE_INIT;
    for (void *item; (item = mailbox_wait(&job->to_name)) != job;) {
        g_queue_push_tail(&cuts, item);
        while (cuts.length > 0 && !should_wait(job, &cuts))
            name_cut(job, g_queue_pop_head(&cuts));
    }
    g_queue_clear_full(&cuts, cut_free);
    return NULL;
}

static gboolean deliver_slice(int fd G_GNUC_UNUSED, GIOCondition ready G_GNUC_UNUSED, void *context)
{
    struct job *job = context;
    struct cut *cut = mailbox_take(&job->named);
    tracker_sweep(job->crew->place.tracker, cut->time_ns - MIN(cut->time_ns, AFTERLIFE_NS));
    job->receive(g_steal_pointer(&cut->slice), cut->number, job->context);
    cut_free(cut);
    return G_SOURCE_CONTINUE;
}

static const char *keep(struct job *job, const char *text)
{
    return text ? g_string_chunk_insert(job->strings, text) : NULL;
}

struct job *job_new(struct pipeline *pipeline, const struct job_options *options, slice_fn *receive,
                    void *context, GError **error)
{
    struct job *job = g_new(struct job, 1);
    *job = (struct job){.pipeline = pipeline,
                        .options = *options,
                        .strings = g_string_chunk_new(256),
                        .receive = receive,
                        .context = context};
    job->options.sampling.time = options->kind == PROFILE_OFF_CPU ? TIME_WAITING
                                 : options->kind == PROFILE_WALL  ? TIME_RUNNING_AND_WAITING
                                                                  : TIME_RUNNING;
    job->options.target = keep(job, options->target);
    job->options.event = keep(job, options->event);
    job->options.sampling.cgroup = keep(job, options->sampling.cgroup);

    int to_name = mailbox_init(&job->to_name), named = mailbox_init(&job->named);
    if (to_name < 0 || named < 0)
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_MFILE, "profd has too many open files");
    else
        job->crew = crew_new(&job->options.sampling, pipeline->cache, error);
    if (!job->crew) {
        job_free(job);
        return NULL;
    }
    job->cut_ns = monotonic_ns();
    job->cut_ms = g_get_real_time() / G_TIME_SPAN_MILLISECOND;
    job->namer = g_thread_new("profd-namer", name_cuts, job);
    job->watch = g_unix_fd_add(job->named.fd, G_IO_IN, deliver_slice, job);
    return job;
}

void job_free(struct job *job)
{
    if (!job)
        return;
    g_clear_handle_id(&job->watch, g_source_remove);
    crew_free(job->crew);
    if (job->namer) {
        mailbox_post(&job->to_name, job);
        g_thread_join(job->namer);
    }
    mailbox_destroy(&job->to_name, cut_free);
    mailbox_destroy(&job->named, cut_free);
    g_string_chunk_free(job->strings);
    g_free(job);
}

const struct job_options *job_options(const struct job *job)
{
    return &job->options;
}

const struct sampler_info *job_sampler_info(const struct job *job)
{
    return sampler_info(job->crew->place.sampler);
}

static struct profile *start_slice(struct job *job, uint64_t now_ns)
{
    const struct job_options *options = &job->options;
    bool clock = event_type_is_clock(event_spec_type(&options->sampling.event));
    struct profile *slice = profile_new();
    *profile_info(slice) = (struct profile_info){
        .kind = options->kind,
        .host = profile_add_string(slice, g_get_host_name()),
        .target = profile_add_string(slice, options->target),
        .event = profile_add_string(slice, options->event),
        .user_only = job_sampler_info(job)->user_only,
        .counts_events = !clock,
    };

    struct profile_window window = {.start_ms = job->cut_ms,
                                    .end_ms = g_get_real_time() / G_TIME_SPAN_MILLISECOND};
    if (options->kind != PROFILE_CPU)
        window.period_ns = PROFILE_MICROSECOND_NS;
    else if (clock)
        window.period_ns = NS_PER_SECOND / options->sampling.frequency;

    /* Windows adjoin, except that one keeps its true length if the wall clock was set. */
    int64_t true_start_ms = window.end_ms - (int64_t)((now_ns - job->cut_ns) / NS_PER_MS);
    if (ABS(true_start_ms - window.start_ms) > CLOCK_STEP_MS || window.start_ms > window.end_ms)
        window.start_ms = true_start_ms;
    job->cut_ms = window.end_ms;
    job->cut_ns = now_ns;
    profile_add_window(slice, &window);
    return slice;
}

static struct sampler_totals totals_since_cut(struct job *job)
{
    struct sampler_totals before = job->totals_at_cut, *now = &job->totals_at_cut;
    sampler_read_totals(job->crew->place.sampler, now);
    return (struct sampler_totals){now->lost - before.lost, now->counted - before.counted,
                                   now->throttled_ns - before.throttled_ns};
}

uint64_t job_cut(struct job *job, bool last)
{
    GPtrArray *workers = job->crew->workers;
    if (last)
        sampler_stop(job->crew->place.sampler);

    uint64_t now_ns = monotonic_ns();
    struct cut *cut = g_new(struct cut, 1);
    *cut = (struct cut){
        .job = job,
        .number = ++job->cuts,
        .time_ns = now_ns,
        .last = last,
        .slice = start_slice(job, now_ns),
        .totals = totals_since_cut(job),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .parts = g_ptr_array_new_with_free_func((GDestroyNotify)counts_free),
        .parts_due = workers->len,
    };
    for (unsigned i = 0; i < workers->len; i++)
        worker_collect(workers->pdata[i], now_ns, last, receive_part, cut);
    return job->cuts;
}

uint64_t job_cut_count(const struct job *job)
{
    return job->cuts;
}

void job_read_stats(struct job *job, struct job_stats *stats)
{
    const struct crew *crew = job->crew;
    struct sampler_totals totals;
    sampler_read_totals(crew->place.sampler, &totals);
    *stats = job->earlier_crews;
    stats->lost += totals.lost;
    stats->workers = crew->workers->len;
    tracker_read_stats(crew->place.tracker, &stats->tracker);
    stats->tracker.overflows += job->earlier_crews.tracker.overflows;
    for (unsigned i = 0; i < crew->workers->len; i++) {
        worker_add_totals(crew->workers->pdata[i], &stats->counted, &stats->lost);
        worker_drain(crew->workers->pdata[i]);
    }
}

bool job_reopen(struct job *job, uint32_t frequency, GError **error)
{
    struct sampler_options sampling = job->options.sampling;
    sampling.frequency = frequency;
    sampling.on_exec = false;

    /* The children that a tree has had meanwhile inherited only the old events. */
    process_table_enter(job->crew->place.table);
    g_autoptr(GArray) running = process_table_running(job->crew->place.table);
    process_table_leave(job->crew->place.table);
    sampling.family = running;
    struct crew *next = crew_new(&sampling, job->pipeline->cache, error);
    sampling.family = NULL;
    if (!next)
        return false;

    job_cut(job, true);
    job_read_stats(job, &job->earlier_crews);
    crew_free(job->crew);
    job->crew = next;
    job->options.sampling = sampling;
    job->totals_at_cut = (struct sampler_totals){0};
    return true;
}
