#include "daemon/feed.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "collectors/procfs.h"
#include "proto/profile_merge.h"

/* The process table forgets the dead only at a cut, however long the windows are. */
#define LONGEST_SLICE_MS 16000

struct feed {
    struct job *job;
    GList *taps;      /* the oldest last */
    uint64_t setting; /* see identify_setting() */
    int64_t start_ms;
    uint64_t last_cut; /* 0 until the feed is finished */
};

struct tap {
    struct feed *feed;
    struct tap_options options;
    window_fn *receive;
    void *context;

    int64_t due_ms, end_ms;
    guint timer;
    int64_t opened_ms;
    uint64_t frames_before; /* that the job had stored when the open window began */

    uint64_t after_cut, last_cut; /* its slices lie between these; the second is 0 until known */
    GArray *closing_cuts;
    struct profile *open;
    uint64_t windows;
};

static int64_t now_ms(void)
{
    return g_get_monotonic_time() / G_TIME_SPAN_MILLISECOND;
}

/* The last tap to see a slice may take it, which saves a copy of most windows. */
static void tap_take_slice(struct tap *tap, struct profile **slice, uint64_t cut, bool may_take)
{
    if (cut <= tap->after_cut || (tap->last_cut && cut > tap->last_cut))
        return;
    if (may_take && !tap->open) {
        tap->open = g_steal_pointer(slice);
    } else {
        tap->open = tap->open ? tap->open : profile_new();
        profile_merge(tap->open, *slice, NULL, NULL);
        profile_limit_windows(tap->open, 1);
    }
    if (!tap->closing_cuts->len || g_array_index(tap->closing_cuts, uint64_t, 0) != cut)
        return;

    g_array_remove_index(tap->closing_cuts, 0);
    profile_last_window(tap->open)->seq = ++tap->windows;
    tap->receive(g_steal_pointer(&tap->open), cut == tap->last_cut, tap->context);
}

static void take_slice(struct profile *profile, uint64_t cut, void *context)
{
    g_autoptr(Profile) slice = profile;
    const struct feed *feed = context;
    for (GList *link = feed->taps, *next; link; link = next) {
        next = link->next;
        tap_take_slice(link->data, &slice, cut, !next);
    }
}

static uint64_t mix_in_inode(uint64_t hash, const char *path)
{
    struct stat file;
    return (hash ^ (stat(path, &file) == 0 ? file.st_ino : 0)) * UINT64_C(0x100000001b3);
}

/*
 * Events end silently when their CPU goes offline or their cgroup is removed, and both may be back
 * before we look. Either then has a new directory, whose inode number is not the old one's.
 */
static uint64_t identify_setting(const struct sampler_options *sampling)
{
    uint64_t hash = sampling->cgroup ? mix_in_inode(0, sampling->cgroup) : 0;
    g_autoptr(GArray) cpus = procfs_online_cpus();
    for (guint i = 0; i < cpus->len; i++) {
        uint32_t cpu = g_array_index(cpus, uint32_t, i);
        g_autofree char *path =
            g_strdup_printf("/sys/devices/system/cpu/cpu%" PRIu32 "/topology", cpu);
        hash = mix_in_inode(hash + cpu + 1, path);
    }
    return hash;
}

struct feed *feed_new(struct pipeline *pipeline, const struct job_options *options, GError **error)
{
    g_autofree struct feed *feed = g_new0(struct feed, 1);
    feed->setting = identify_setting(&options->sampling);
    feed->job = job_new(pipeline, options, take_slice, feed, error);
    feed->start_ms = now_ms();
    return feed->job ? g_steal_pointer(&feed) : NULL;
}

bool feed_adapt(struct feed *feed, uint32_t frequency, GError **error)
{
    const struct sampler_options *sampling = &job_options(feed->job)->sampling;
    uint64_t setting = identify_setting(sampling);
    if (feed->last_cut || (setting == feed->setting && frequency == sampling->frequency))
        return true;
    if (!job_reopen(feed->job, frequency, error))
        return false;
    feed->setting = setting;
    uint64_t cut = job_cut_count(feed->job);
    for (GList *link = feed->taps; link; link = link->next) {
        struct tap *tap = link->data;
        if (!tap->last_cut)
            g_array_append_val(tap->closing_cuts, cut);
    }
    return true;
}

void feed_free(struct feed *feed)
{
    if (!feed)
        return;
    job_free(feed->job);
    g_free(feed);
}

struct job *feed_job(const struct feed *feed)
{
    return feed->job;
}

static void end_at(struct tap *tap, uint64_t cut)
{
    if (tap->last_cut)
        return;
    g_clear_handle_id(&tap->timer, g_source_remove);
    tap->last_cut = cut;
    g_array_append_val(tap->closing_cuts, cut);
}

void feed_finish(struct feed *feed)
{
    if (!feed->last_cut)
        feed->last_cut = job_cut(feed->job, true);
    for (GList *link = feed->taps; link; link = link->next)
        end_at(link->data, feed->last_cut);
}

void tap_finish(struct tap *tap)
{
    if (tap->options.ends_feed)
        feed_finish(tap->feed);
    else if (!tap->last_cut)
        end_at(tap, job_cut(tap->feed->job, false));
}

static gboolean on_time(void *context);

static void schedule(struct tap *tap)
{
    int64_t wait_ms = MIN(tap->due_ms, tap->end_ms) - now_ms();
    tap->timer = g_timeout_add(CLAMP(wait_ms, 0, LONGEST_SLICE_MS), on_time, tap);
}

/* Naming, sending and reading a window take about 0.4 us for each frame: keep that near 0.1%. */
static bool can_afford_window(struct tap *tap, int64_t now)
{
    struct job_stats stats;
    job_read_stats(tap->feed->job, &stats);
    int64_t cost_us = (int64_t)(stats.counted.stored_frames - tap->frames_before) * 4 / 10;
    if (now - tap->opened_ms < MIN(cost_us, LONGEST_SLICE_MS - tap->options.interval_ms / 2))
        return false;
    tap->opened_ms = now;
    tap->frames_before = stats.counted.stored_frames;
    return true;
}

static gboolean on_time(void *context)
{
    struct tap *tap = context;
    struct tap_options *options = &tap->options;
    int64_t now = now_ms();
    tap->timer = 0;
    if (now >= tap->end_ms) {
        tap_finish(tap);
        return G_SOURCE_REMOVE;
    }

    bool due = now >= tap->due_ms;
    if (!options->thrifty || can_afford_window(tap, now)) {
        uint64_t cut = job_cut(tap->feed->job, false);
        if (due)
            g_array_append_val(tap->closing_cuts, cut);
    }
    /* After the daemon was stopped for a while, one long window covers that time. */
    if (due)
        tap->due_ms += ((now - tap->due_ms) / options->interval_ms + 1) * options->interval_ms;
    schedule(tap);
    return G_SOURCE_REMOVE;
}

struct tap *tap_new(struct feed *feed, const struct tap_options *options, window_fn *receive,
                    void *context)
{
    bool from_start = !feed->taps && job_cut_count(feed->job) == 0;
    int64_t start_ms = from_start ? feed->start_ms : now_ms();
    struct tap *tap = g_new(struct tap, 1);
    *tap = (struct tap){
        .feed = feed,
        .options = *options,
        .receive = receive,
        .context = context,
        .opened_ms = start_ms,
        .due_ms = start_ms + options->interval_ms,
        .end_ms = options->duration_ms ? start_ms + options->duration_ms : INT64_MAX,
        .after_cut = from_start ? 0 : job_cut(feed->job, false),
        .closing_cuts = g_array_new(false, false, sizeof(uint64_t)),
    };
    feed->taps = g_list_prepend(feed->taps, tap);
    schedule(tap);
    return tap;
}

void tap_set_interval(struct tap *tap, int64_t interval_ms)
{
    if (tap->last_cut || interval_ms == tap->options.interval_ms)
        return;
    tap->options.interval_ms = interval_ms;
    tap->due_ms = now_ms() + interval_ms;
    g_clear_handle_id(&tap->timer, g_source_remove);
    schedule(tap);
}

void tap_free(struct tap *tap)
{
    if (!tap)
        return;
    tap->feed->taps = g_list_remove(tap->feed->taps, tap);
    g_clear_handle_id(&tap->timer, g_source_remove);
    g_array_unref(tap->closing_cuts);
    profile_free(tap->open);
    g_free(tap);
}
