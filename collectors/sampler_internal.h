/* What the files that make up a sampler share. */
#pragma once

#include <stdatomic.h>

#include "collectors/bpf/extras.h"
#include "collectors/ring.h"
#include "collectors/sampler.h"

struct lane {
    uint32_t cpu;
    struct ring samples, processes;
    uint64_t mark;
    uint64_t probe_id; /* that the probe's records start with */
    struct extras extras;
    GByteArray *partial_wait;
    GHashTable *thread_events; /* tid to struct thread_event; see is_duplicate() */
    uint64_t throttled_since_ns;
    atomic_bool filled; /* there has been too little room for the largest record */
    _Atomic uint64_t lost, throttled_ns;
};

struct sampler {
    struct sampler_info info;
    struct lane *lanes;
    enum machine machine;
    int cgroup_fd, probe;
    struct event_request request; /* for samples, as the kernel granted it */
    struct perf_event_attr sample_attr, process_attr;
    GArray *sample_events, *process_events; /* descriptors */
    bool thread_samples;                    /* whether each thread has sampling events of its own */
    bool may_duplicate;
};

/* Loads the job's probe, for samples of up to `stack_bytes`. Returns 0 or a negative errno. */
int sampler_load_probe(struct sampler *sampler, const struct sampler_options *options,
                       size_t stack_bytes);
/* Joins the probe to the lanes' rings. Returns 0 or a negative errno. */
int sampler_connect_probe(struct sampler *sampler);

/* Turns the kernel's refusal to sample into a message that names the cause and the remedy. */
void sampler_explain_refusal(const struct sampler_options *options, int negative_errno,
                             GError **error);
/* The same for a refusal to time waits. */
void sampler_explain_no_waits(int negative_errno, GError **error);
