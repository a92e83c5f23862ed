/*
 * Makes windows of a job's slices. Each tap has its own rhythm, and gets every sample of its time
 * exactly once, however often other taps cut the job. All is for the main thread.
 */
#pragma once

#include "daemon/job.h"

struct feed;
struct tap;

struct feed *feed_new(struct pipeline *pipeline, const struct job_options *options, GError **error);
/* Its taps must be freed first. */
void feed_free(struct feed *feed);

struct job *feed_job(const struct feed *feed);

/*
 * Opens new events if the rate differs, or if a CPU or the cgroup has come or gone since the last
 * ones were opened. Each tap's window then closes early, so that a window has one period.
 */
bool feed_adapt(struct feed *feed, uint32_t frequency, GError **error);

/* Ends sampling, and with it every tap. */
void feed_finish(struct feed *feed);

struct tap_options {
    int64_t interval_ms;
    bool thrifty;        /* a window with many distinct stacks stays open longer, up to 16 s */
    int64_t duration_ms; /* 0 for no end */
    bool ends_feed;
};

/* Takes a profile with one window. It may free its own tap, and the feed if it has no other. */
typedef void window_fn(struct profile *window, bool last, void *context);

/* Its first window starts now. */
struct tap *tap_new(struct feed *feed, const struct tap_options *options, window_fn *receive,
                    void *context);
void tap_free(struct tap *tap);

/* The open window ends this long from now, and so do those after it. */
void tap_set_interval(struct tap *tap, int64_t interval_ms);

/* Closes the open window now, as the last. Does nothing the second time. */
void tap_finish(struct tap *tap);
