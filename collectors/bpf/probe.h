/*
 * A job's BPF programs. Runs in the privileged helper.
 *
 * Before each sample of an event that it is attached to, the probe writes the thread's user
 * registers and stack into the same ring, for extras.h to read. Such an event needs neither
 * PERF_SAMPLE_STACK_USER nor PERF_SAMPLE_REGS_USER. A sample whose stack does not fit in the ring
 * is dropped, and counts as one lost record.
 *
 * Functions return 0 or a negative errno, and print nothing.
 */
#pragma once

#include <stdint.h>

#define PROBE_MAX_STACK_BYTES (1U << 20)

struct probe_options {
    uint32_t cpu_count;       /* one more than the highest possible CPU number */
    uint32_t max_stack_bytes; /* a sample's share of the ring: at most half of it */
};

struct probe;

/* Fails without privilege, and on kernels without BTF or older than 5.17. */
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
