/* What collectors deliver: samples, and the events that keep a process table up to date. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "collectors/machine.h"

#define SAMPLE_MAX_REGIONS 320
#define SAMPLE_MAX_KERNEL_FRAMES 256 /* twice kernel.perf_event_max_stack's default */

enum sample_kind {
    SAMPLE_RUNNING,
    SAMPLE_SLEEPING,
    SAMPLE_WAITING_FOR_IO,
    SAMPLE_WAITING_FOR_CPU,
};

enum sample_abi {
    SAMPLE_ABI_NONE, /* no user state: a kernel thread, or a task inside exec or exit */
    SAMPLE_ABI_32,
    SAMPLE_ABI_64,
};

/* Bytes of the target's memory. */
struct sample_region {
    uint64_t start;
    size_t size;
    const uint8_t *bytes;
};

/* Its pointers lead into the ring, and are valid until the collector's callback returns. */
struct sample {
    uint64_t time_ns;
    uint64_t period; /* nanoseconds of running or waiting, or events, that it stands for */
    uint32_t pid, tid;
    enum sample_kind kind;
    enum machine machine;
    enum sample_abi abi;
    bool in_kernel;
    bool skewed;                  /* a precise event: the ip may be older than the rest */
    uint64_t register_mask;       /* by perf's numbers for the sampled machine */
    const uint64_t *registers;    /* one for each bit of the mask */
    const uint64_t *kernel_chain; /* leaf first */
    size_t kernel_depth;
    bool kernel_cut;     /* the chain has reached the kernel's limit */
    size_t region_count; /* the first region starts at sp */
    struct sample_region regions[SAMPLE_MAX_REGIONS];
};

typedef void sample_fn(const struct sample *sample, void *context);

/* The register with perf's number `index`, or 0 if the sample does not have it. */
static inline uint64_t sample_register(const struct sample *sample, unsigned index)
{
    uint64_t bit = UINT64_C(1) << index;
    if (!(sample->register_mask & bit))
        return 0;
    uint64_t value = sample->registers[__builtin_popcountll(sample->register_mask & (bit - 1))];
    return sample->abi == SAMPLE_ABI_32 ? (uint32_t)value : value;
}
