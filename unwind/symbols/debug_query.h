/* Asks a child for names, and is as wary of its answer as of the file that it read. */
#pragma once

#include "unwind/symbols/child.h"
#include "unwind/symbols/names.h"

#define DEBUG_TASK_DWARF "dwarf"       /* functions, inlining and lines */
#define DEBUG_TASK_MINI "mini"         /* the symbols in .gnu_debugdata */
#define DEBUG_TASK_DOWNLOAD "download" /* see download.h */

#define MAX_INLINE_DEPTH 128

/* A child that has answered waits for another query: if it is small, until the next window. */
#define SMALL_READER_BYTES (24 << 20)
#define SMALL_READER_IDLE_SECONDS 25
#define LARGE_READER_IDLE_SECONDS 5

/*
 * A query is a 64-bit count and that many addresses. The child writes one of these for each address
 * that it can name, in ascending order. Each of the `depth` names follows as its line, and then its
 * function and its file as strings. The last has a depth of 0, and holds the child's peak memory in
 * KiB in place of an index.
 */
struct debug_answer {
    uint32_t index, depth;
};

/* Starts children, and keeps the last few costly ones. Any thread may use it. */
struct debug_readers;

struct debug_readers *debug_readers_new(uint64_t memory_bytes, struct child_usage *usage);
void debug_readers_free(struct debug_readers *readers);

/* Collects the children that have grown tired of waiting. */
void debug_readers_sweep(struct debug_readers *readers);

struct debug_query {
    const char *task;
    int file, supplement;      /* descriptors; the second may be negative */
    const uint64_t *addresses; /* ascending */
    size_t count;
    bool more_soon; /* so even a large child is worth keeping */
};

/*
 * Calls `receive` for the addresses that the child could name before it finished or died. A
 * function's name is NULL where it is not known. Returns the child's CPU time.
 */
uint64_t debug_query_run(struct debug_readers *readers, const struct debug_query *query,
                         names_fn *receive, void *context);
