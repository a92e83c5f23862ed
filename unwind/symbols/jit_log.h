/*
 * Where a process has put its JIT code, and when. Addresses get reused, so a look-up is for an
 * address at a time. Names stay in the process's file: the log has only their offsets.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define JIT_LOG_MAX_BLOCKS (128 << 10)

/* Something happened at some moment of this, on CLOCK_MONOTONIC. */
struct time_span {
    uint64_t earliest_ns, latest_ns;
};

struct jit_block {
    uint64_t start;
    struct time_span made;
    uint64_t size : 30;
    uint64_t sampled : 1;
    uint64_t replaces_forgotten : 1;
    uint64_t record; /* the offset in the file of what names it */
};

struct jit_sample {
    uint64_t address;
    struct time_span taken;
    bool inherited; /* the address held code before any block of this log */
};

/* The blocks that a sample may have been in, as far as time can tell. */
struct jit_candidates {
    struct jit_block *first, *last; /* `first` is NULL if it has been forgotten */
    unsigned count;
};

/*
 * `log` is an array of blocks, oldest first. When it is full, the blocks that have been overwritten
 * are forgotten, and then the oldest that have had no samples.
 */
void jit_log_add(GArray *log, const struct jit_block *block);

/* The candidates are valid until the next block is added. */
void jit_log_find(GArray *log, const struct jit_sample *samples, size_t count,
                  struct jit_candidates *candidates);
