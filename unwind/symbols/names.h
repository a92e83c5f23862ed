/*
 * Names for addresses: in DSOs, in the kernel and in JIT code. Naming is done in batches, off the
 * sampling path, and may block. All functions may be called from any thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "unwind/dso.h"

/* A function's file and line are those of the address, or of the call that was inlined. */
struct source_name {
    const char *function; /* "libfoo.so+0x1a2b0", with the function's start, if it has no name */
    const char *file;     /* or NULL */
    uint32_t line;        /* or 0 */
};

/*
 * Receives the names of address number `index`: the function, then what is inlined in it,
 * outermost first. `depth` is at least 1. The strings are untrusted, and valid during the call.
 */
typedef void names_fn(size_t index, const struct source_name *names, size_t depth, void *context);

struct dso_namer_options {
    const char *debuginfod_urls; /* or NULL */
    uint32_t download_wait_ms;   /* how long naming waits for a download before it goes on */
    uint64_t child_memory_bytes; /* cap on the process that reads debug information; 0: default */
};

struct dso_namer_stats {
    uint64_t addresses, children, child_cpu_ns, child_peak_bytes;
};

struct dso_namer;

struct dso_namer *dso_namer_new(const struct dso_namer_options *options);
void dso_namer_free(struct dso_namer *namer);

void dso_namer_read_stats(struct dso_namer *namer, struct dso_namer_stats *stats);

/* Calls `receive` once for each of `addresses`, which are ELF virtual addresses. */
void dso_namer_name(struct dso_namer *namer, struct dso *dso, const uint64_t *addresses,
                    size_t count, names_fn *receive, void *context);

/*
 * The same, for sampling that never ends. Where reading a DSO's debug information has used up its
 * share of the CPU, new addresses get their function alone, without inlining or lines.
 */
void dso_namer_name_thriftily(struct dso_namer *namer, struct dso *dso, const uint64_t *addresses,
                              size_t count, names_fn *receive, void *context);

/* The program runs itself with this first argument to read debug information in a child. */
#define DEBUG_READER_ARGUMENT "--read-debug-info"
int debug_reader_main(int argc, char **argv);

#define UNKNOWN_KERNEL_NAME "[kernel]"

/* Opens /proc/kallsyms or a copy of it. Returns a descriptor or a negative errno. */
typedef int kallsyms_open_fn(void *context);

struct kernel_namer;

/* Reads nothing until the first name is asked for. */
struct kernel_namer *kernel_namer_new(kallsyms_open_fn *open_kallsyms, void *context);
void kernel_namer_free(struct kernel_namer *namer);

/* Calls `receive` once for each address. Returns false if the kernel hides its addresses. */
bool kernel_namer_name(struct kernel_namer *namer, const uint64_t *addresses, size_t count,
                       names_fn *receive, void *context);
