/*
 * A file in which a runtime names its JIT code, read as it grows: a perf-PID.map or a jitdump.
 * It belongs to one thread at a time.
 */
#pragma once

#include "unwind/symbols/jit_log.h"
#include "unwind/symbols/names.h"

enum jit_format {
    JIT_PERF_MAP,
    JIT_DUMP,
};

struct jit_file;

/* Takes `fd`. Nothing in the file was written before `absent_ns`, which may be 0. */
struct jit_file *jit_file_new(int fd, enum jit_format format, uint64_t absent_ns);
void jit_file_free(struct jit_file *file);

int jit_file_fd(const struct jit_file *file);

/*
 * Reads what is new. A perf map has no times, so a line is dated by the calls on either side of it:
 * the more often this is called, the fewer samples at a reused address go without a name.
 */
void jit_file_update(struct jit_file *file);

/*
 * Calls `receive` for each sample at an address that the file knows. The function is NULL if the
 * address may have held more than one within the sample's span of time.
 */
void jit_file_name(struct jit_file *file, const struct jit_sample *samples, size_t count,
                   names_fn *receive, void *context);
