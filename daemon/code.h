/*
 * What stands behind executable memory, and so owns the frames in it: a file, or one process's
 * JIT code. Mappings and counted stacks each hold a reference. Only `trust` ever changes.
 */
#pragma once

#include <stdbool.h>

#include "collectors/process_event.h"
#include "daemon/jit_source.h"
#include "daemon/refcount.h"
#include "unwind/unwinder.h"

struct code {
    refcount references;
    enum mapping_kind kind;
    char *path;             /* NULL for JIT code */
    struct dso *dso;        /* NULL for JIT code, and if the file could not be opened */
    struct jit_source *jit; /* NULL for a file */
    struct jit_trust trust;
};

/* The owner of kernel frames. */
extern struct code kernel_code;

/* Takes the reference to `dso`. */
struct code *code_new_file(const char *path, struct dso *dso);
/* Takes the reference to `source`. */
struct code *code_new_jit(struct jit_source *source);

struct code *code_ref(struct code *code);
void code_unref(struct code *code);

/* Whether a mapping is plain memory, under any of the names that the kernel has for that. */
bool memory_map_is_anonymous(const struct memory_map *map);
