/*
 * The files that name one process's JIT code: its perf-PID.map and its jitdump. They stay open,
 * and the process's view with them, so names can be had after it has gone. Any thread may use one.
 */
#pragma once

#include <stdbool.h>

#include "daemon/view.h"
#include "unwind/symbols/jit_file.h"

struct jit_source;

/* Does not block. A forked process has the code that its `parent`, if any, had at `born_ns`. */
struct jit_source *jit_source_new(uint32_t pid, struct jit_source *parent, uint64_t born_ns);
struct jit_source *jit_source_ref(struct jit_source *source);
void jit_source_unref(struct jit_source *source);

/*
 * Notes, as soon as can be, what only a live process tells: its view and its PID as it knows it.
 * `inherited` is for a process that is gone already. Returns false if this was done before.
 */
bool jit_source_bind(struct jit_source *source, struct view *inherited);

/* Takes `fd`, which may be an errno. */
void jit_source_add_dump(struct jit_source *source, int fd);

/* Reads what its files have gained. Returns whether there is any point in doing so again. */
bool jit_source_poll(struct jit_source *source);

/* Whether it, or a process that it was forked from, has a file by now. */
bool jit_source_has_file(struct jit_source *source);

/* As jit_file_name(), but a sample may get an answer from each file. The last one holds. */
void jit_source_name(struct jit_source *source, const struct jit_sample *samples, size_t count,
                     names_fn *receive, void *context);
