/*
 * The perf events and rings of one sampling job. Each CPU has a lane: a ring for samples, and
 * another for process events, so that a flood of samples cannot push out an mmap.
 *
 * Each lane's samples are read by one thread, and all process events by one thread.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "collectors/event_spec.h"
#include "collectors/perf_event.h"
#include "collectors/process_event.h"
#include "collectors/sample.h"

enum sampled_time {
    TIME_RUNNING,
    TIME_WAITING, /* needs BPF */
    TIME_RUNNING_AND_WAITING,
};

struct sampler_options {
    enum sampled_time time;
    enum scope scope;
    uint32_t pid;         /* SCOPE_TREE */
    const GArray *family; /* SCOPE_TREE: optional, more PIDs. Read only while opening */
    bool on_exec;         /* SCOPE_TREE: start when the process next calls exec */
    const char *cgroup;   /* SCOPE_CGROUP: its directory */
    struct event_spec event;
    uint32_t frequency;
    bool bpf; /* use BPF if the kernel allows it */
};

/* What the kernel granted. */
struct sampler_info {
    size_t lanes;
    bool user_only; /* the kernel's share was asked for, and refused */
    bool bpf;
    bool waits;
    uint32_t stack_bytes; /* the most that a sample carries */
    size_t ring_bytes;    /* of all rings together */
};

/* Since the start. */
struct sampler_totals {
    uint64_t lost;
    uint64_t counted;      /* nanoseconds or events, sampled or not */
    uint64_t throttled_ns; /* for which the kernel held sampling back */
};

struct sampler;

/* Process events flow at once, and samples after sampler_start(). Errors name the remedy. */
struct sampler *sampler_new(const struct sampler_options *options, GError **error);
void sampler_free(struct sampler *sampler);

const struct sampler_info *sampler_info(const struct sampler *sampler);

/* Call each once. Stopping leaves the waits in progress for a last sampler_sweep_waits(). */
bool sampler_start(struct sampler *sampler, GError **error);
void sampler_stop(struct sampler *sampler);

/* Makes a system call for each event. Any thread may call it. */
void sampler_read_totals(struct sampler *sampler, struct sampler_totals *totals);

/* These become readable when a ring wants reading. Polling them takes the news away. */
int sampler_sample_fd(const struct sampler *sampler, size_t lane);
int sampler_process_fd(const struct sampler *sampler, size_t lane);

/* Notes how far a lane is filled. */
void sampler_mark_samples(struct sampler *sampler, size_t lane);
/* Delivers the samples of lane number `index`, up to its mark. */
void sampler_read_samples(struct sampler *sampler, size_t index, sample_fn *deliver, void *context);

/*
 * Delivers the waits that are still going on, from the last sweep until `until_ns`; the rest come
 * through the lanes as they end. One thread at a time may sweep. Returns false if it cannot.
 */
bool sampler_sweep_waits(struct sampler *sampler, uint64_t until_ns, sample_fn *deliver,
                         void *context);

typedef void process_event_fn(const struct process_event *event, void *context);

/*
 * Delivers, in order of time, all process events up to `until_ns`, which is not in the future.
 * Returns false if the kernel dropped some.
 */
bool sampler_read_processes(struct sampler *sampler, uint64_t until_ns, process_event_fn *deliver,
                            void *context);

/* Whether any process event has yet to be delivered in full. Any thread may ask. */
bool sampler_processes_pending(const struct sampler *sampler);
