/* The executable mappings of a program under test, in the form that the unwinder takes. */
#pragma once

#include <glib.h>
#include <sys/types.h>

#include "unwind/unwinder.h"

/* The `owner` of each mapping. */
struct space_object {
    char *path;
    uint64_t bias; /* added to a frame's address, gives the one in memory */
    struct dso *dso;
    struct jit_trust trust;
};

struct space {
    struct address_space view;
    struct dso_cache *cache;
    GArray *mappings;
    GPtrArray *objects;
};

struct space *space_new(struct dso_cache *cache);
void space_free(struct space *space);

/* Forgets the mappings. Their objects live on. */
void space_clear(struct space *space);

/* In any order. Takes the reference to `dso`, which is NULL for JIT code. */
void space_add(struct space *space, uint64_t start, uint64_t end, uint64_t file_offset,
               struct dso *dso);

/* A reference to the DSO at `path`, or NULL. */
struct dso *space_open(struct space *space, const char *path);

/* Replaces the mappings with those of a live process that may be traced. */
void space_read_process(struct space *space, pid_t pid);

/* Walks, loading whatever that needs. */
void space_walk(struct unwinder *unwinder, const struct unwind_input *input,
                struct unwind_result *result);

static inline uint64_t space_frame_address(const struct frame *frame)
{
    return frame->address + ((const struct space_object *)frame->owner)->bias;
}
