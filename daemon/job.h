/*
 * A sampling job: the continuous profile, or one client's attach. The main thread cuts it into
 * slices of time; workers close each slice at once, the job's own thread names it, and the main
 * loop gets it back as a profile with one window, in the order of the cuts.
 *
 * All functions are for the main thread.
 */
#pragma once

#include <glib.h>

#include "collectors/sampler.h"
#include "daemon/pipeline.h"
#include "daemon/tally.h"
#include "daemon/tracker.h"
#include "proto/profile.h"

struct job_options {
    struct sampler_options sampling;
    enum profile_kind kind;
    bool continuous;            /* nobody waits for its names, which must then come cheaply */
    bool patient;               /* only its end is waited for, so slices may be named late */
    const char *target, *event; /* as a profile's header shows them */
};

/* Takes `slice`. `cut` is what job_cut() returned. It may free the job. */
typedef void slice_fn(struct profile *slice, uint64_t cut, void *context);

struct job;

/* Sampling has begun when this returns. Copies `options`. */
struct job *job_new(struct pipeline *pipeline, const struct job_options *options, slice_fn *receive,
                    void *context, GError **error);
/* Drops the slices that have not arrived, and waits for one that is being named. */
void job_free(struct job *job);

const struct job_options *job_options(const struct job *job);
const struct sampler_info *job_sampler_info(const struct job *job);

/* Closes the open slice. Returns the number of cuts so far. After the `last`, sampling is over. */
uint64_t job_cut(struct job *job, bool last);

/* The number of cuts so far. */
uint64_t job_cut_count(const struct job *job);

/*
 * Cuts, and goes on with new events: at another rate, and on the CPUs that are online now.
 * If they cannot be opened, nothing changes.
 */
bool job_reopen(struct job *job, uint32_t frequency, GError **error);

struct job_stats {
    struct tally_totals counted;
    uint64_t lost; /* by the kernel, or for want of room to wait for a file */
    struct tracker_stats tracker;
    size_t workers;
};

/* Totals since the start. Has the workers catch up, which the next call will show. */
void job_read_stats(struct job *job, struct job_stats *stats);
