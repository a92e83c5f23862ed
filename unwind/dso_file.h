/* What the code that names addresses needs of a DSO. Any of these may block. */
#pragma once

#include <libelf.h>

#include "unwind/dso.h"

/*
 * These need no lock, and hold as long as the DSO does. The vDSO has a descriptor too; a file that
 * is set aside has -1. Read it with pread(); never map it.
 */
int dso_fd(const struct dso *dso);
const struct dso_origin *dso_origin(const struct dso *dso); /* `open` is NULL for the vDSO */

/*
 * A handle of the caller's own, which keeps what is read through it until elf_end(). NULL if the
 * file is not ELF or has been rewritten.
 */
Elf *dso_open_elf(struct dso *dso);

/* State that lives until the DSO is closed or evicted, and counts towards the cache's limit. */
struct dso_names {
    void *state;
    size_t bytes;
    void (*free)(void *state);
};

/* Unwinding never waits for this lock, and the calls below may be made while it is held. */
struct dso_names *dso_lock_names(struct dso *dso);
void dso_unlock_names(struct dso *dso);

/* The start of the function around an ELF virtual address, from unwind tables or its code. */
bool dso_function_start(struct dso *dso, uint64_t address, uint64_t *start);

struct go_source {
    const char *function;
    const char *file; /* or NULL */
    uint32_t line;    /* or 0 */
};

/* The strings are untrusted, and valid during the call. */
typedef void go_source_fn(const struct go_source *source, void *context);

/* Calls `receive` and returns true if Go's own tables cover `address`. */
bool dso_go_source(struct dso *dso, uint64_t address, go_source_fn *receive, void *context);
