/*
 * A job's BPF programs. Runs in the privileged helper.
 *
 * Before each sample of an event that it is attached to, the probe writes the thread's user
 * registers and stack into the same ring, for extras.h to read. Such an event needs neither
 * PERF_SAMPLE_STACK_USER nor PERF_SAMPLE_REGS_USER. The probe can also time the target's waits, and
 * write samples of those for waits.h to read. A sample that does not fit in the ring is dropped,
 * and counts as one lost record.
 *
 * Functions return a negative errno on failure, and print nothing.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PROBE_MAX_STACK_BYTES (1U << 20)

struct probe_options {
    uint32_t cpu_count;       /* one more than the highest possible CPU number */
    uint32_t max_stack_bytes; /* a sample's share of the ring: at most half of it */

    bool samples;     /* whether it will be attached to events */
    uint64_t wait_ns; /* the shortest wait that is always reported; 0 to leave waits alone */

    /* Only tasks with an enabled event that has this as its config1 count. 0 for all tasks. */
    uint64_t tree_tag;
    /* Only waits within this cgroup of version 2 count. 0 for all. */
    uint64_t cgroup_id;
};

struct probe;

/* Fails without privilege, and on kernels without BTF or older than 5.17 (5.18 for waits). */
int probe_new(const struct probe_options *options, struct probe **probe);
void probe_free(struct probe *probe);

/*
 * `event` is an enabled PERF_COUNT_SW_BPF_OUTPUT event for pid -1 on `cpu`, with sample_period 1
 * and PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_RAW, that writes to the ring of that CPU's samples.
 * A CPU without one has its samples dropped. The probe holds the event until it is freed.
 */
int probe_set_output(struct probe *probe, uint32_t cpu, int event);

/* Lasts as long as the sampling event, and passes to the events that are inherited from it. */
int probe_attach(struct probe *probe, int event);

/* Starts to time waits. Call it once. */
int probe_start_waits(struct probe *probe);

/* These return new descriptors, for waits_sweep(). A sweep's serves once. */
int probe_open_sweep_buffer(struct probe *probe);
int probe_open_sweep(struct probe *probe, uint64_t until_ns);
