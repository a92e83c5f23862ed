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
    GHashTable *thread_events; /* tid to struct thread_event; see is_duplicate() */
    uint64_t throttled_since_ns;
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
    bool may_duplicate;
};

/* Turns the kernel's refusal to sample into a message that names the cause and the remedy. */
void sampler_explain_refusal(const struct sampler_options *options, int negative_errno,
                             GError **error);
