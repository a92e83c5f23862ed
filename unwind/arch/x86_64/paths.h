/* Follows control flow from one address, reaching each instruction along one path. */
#pragma once

#include <glib.h>

#include "unwind/arch/x86_64/machine.h"

struct path {
    struct machine machine;
    uint64_t address;
    /* A callee may never return, and then what follows its call is some other code. */
    unsigned doubtful_calls;
    uint64_t first_call; /* the first of those, and sp there */
    struct value sp_at_call;
    struct value lowest_sp;
};

struct paths {
    struct code *code;
    struct origins origins;
    struct path path; /* the current one, before `instruction` */
    struct instruction instruction;
    bool started;
    unsigned budget;
    /* Some loop moves sp, as stack probes do, so offsets from sp mean nothing. */
    bool sp_varies;
    GArray *waiting, *after_calls; /* struct path */
    GHashTable *seen;              /* the calls and jumps that have been passed */
};

struct paths *paths_new(struct code *code, uint64_t start, unsigned budget);
void paths_free(struct paths *paths);
typedef struct paths Paths;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Paths, paths_free)

/* Moves to the next instruction, taking paths that cross fewer calls first. False at the end. */
bool paths_next(struct paths *paths);

/* Gives up the current path. */
void paths_drop(struct paths *paths);

/* Adds a path that control flow does not show. */
void paths_add(struct paths *paths, const struct path *path);
