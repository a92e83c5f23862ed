/*
 * One worker's samples, counted by address until the window closes. Counting a stack that is
 * known allocates nothing. The table holds references to all that its stacks name, so it can pass
 * to another thread and outlive the processes.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "collectors/sample.h"
#include "daemon/identity.h"
#include "unwind/unwinder.h"

/* About 4 ms. JIT code whose place is taken again within that time may get the wrong name. */
#define JIT_TIME_STEP_NS (UINT64_C(1) << 22)

/*
 * A run of frames, under its callers' run. Stacks share runs from the root down, so deep ones that
 * differ only near the leaf are stored and named once.
 */
struct segment {
    const struct segment *callers;
    const struct frame *frames; /* leaf first; each owner is a struct code, or NULL if unknown */
    uint32_t length;
    uint32_t hash;
    uint32_t node, first_name; /* for naming to use; they start as 0 */
};

struct counted_stack {
    struct identity *identity;
    char thread[COMM_SIZE];
    const struct segment *callers, *kernel;
    /* The innermost user frame stands apart, as it differs far more often than its callers. */
    struct frame leaf;
    bool has_leaf;
    uint32_t leaf_name; /* for naming to use */
    enum verdict verdict;
    enum sample_kind kind;
    uint64_t jit_time_ns; /* roughly when, if it has JIT frames, whose addresses get reused */

    uint64_t samples, period; /* sums */
};

struct counts;

struct counts *counts_new(void);
void counts_free(struct counts *counts);

/* Frames, leaf first. */
struct frame_run {
    const struct frame *frames;
    size_t length;
};

/*
 * Adds the sums of `stack` to those of its equal. Its callers and kernel frames are given apart.
 * Returns the number of frames that had to be stored.
 */
size_t counts_add(struct counts *counts, const struct counted_stack *stack,
                  struct frame_run callers, struct frame_run kernel);

size_t counts_segment_count(const struct counts *counts);
/* An array of struct counted_stack. */
GPtrArray *counts_stacks(struct counts *counts);
