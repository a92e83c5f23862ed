/* Follows control flow from one address, reaching each instruction along one path. */
#pragma once

#include <glib.h>

#include "unwind/arch/x86_64/machine.h"

struct path {
    struct machine machine;
    uint64_t address;
    /* A callee may never return, and then what follows its call is some other code. */
    unsigned doubtful_calls;
    uint64_t last_call;
    struct value sp_at_call;
    bool strayed;      /* there are signs that this has happened */
    bool left_call;    /* there has been only padding since `last_call` */
    unsigned last_sum; /* the register that OP_ADD has set, plus one, while it holds that */
    struct value lowest_sp;
    bool reloaded_sp; /* from another register, or from memory */
};

struct paths {
    struct code *code;
    struct origins origins;
    struct path path; /* the current one, before `instruction` */
    struct instruction instruction;
    bool started, stop_at_calls;
    unsigned budget;
    /* Some loop moves sp, as stack probes do, so offsets from sp mean nothing. */
    bool sp_varies;
    unsigned restarts;
    unsigned joins;                /* how often a path has met one from before the last restart */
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

/* After the end, goes on with a path that control flow does not show. */
void paths_restart(struct paths *paths, const struct path *path);
