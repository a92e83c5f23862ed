/*
 * One program as one process ran it, from a fork or exec to the next exec or the exit. Mappings
 * and threads stay after they end, so that samples need not be read in order of time.
 *
 * The process table's lock covers an image.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "daemon/code.h"
#include "daemon/identity.h"
#include "daemon/view.h"

#define FOREVER UINT64_MAX

struct image {
    struct image *previous; /* what had this PID before */
    uint64_t from_ns;
    struct identity *identity;
    struct address_space space;
    GArray *mappings;    /* that `space` shows; each owner is a struct code */
    GHashTable *threads; /* by tid */
    unsigned running_threads;
    uint64_t renamed_ns; /* the last time that any thread was */
    struct code *jit;    /* NULL until anonymous memory is mapped */

    /* For the table's writer alone. */
    struct view *view; /* inherited until `own_view` */
    bool own_view;

    unsigned doubts;                   /* times that the process was read from /proc again */
    _Atomic uint64_t trusted_until_ns; /* no worker asks for that before this time */
};

/* Takes the reference to `identity`. */
struct image *image_new(struct identity *identity, uint64_t from_ns);
/* Frees those before it too. */
void image_free(struct image *image);

/* Replaces what was mapped there. `code` is NULL for anonymous memory, and is not taken. */
void image_map(struct image *image, const struct memory_map *map, struct code *code,
               uint64_t time_ns);
/* What a fork does. */
void image_copy_mappings(struct image *image, const struct image *parent, uint64_t time_ns);

/* Adds the thread if it is new. */
void image_name_thread(struct image *image, uint32_t tid, const char *name);
void image_rename_thread(struct image *image, uint32_t tid, const char *name, uint64_t time_ns);
void image_end_thread(struct image *image, uint32_t tid, uint64_t time_ns);
void image_end(struct image *image, uint64_t time_ns);

/* COMM_SIZE bytes, padded with NULs. The process's name if the thread is unknown. */
const char *image_thread_name(const struct image *image, uint32_t tid, uint64_t time_ns);

/* A process gets a new identity when its main thread is renamed. */
struct identity *image_identity(const struct image *image, uint64_t time_ns);

/* Forgets what ended before `time_ns`. Returns false if no thread is left. */
bool image_sweep(struct image *image, uint64_t time_ns);

/* The process's view if it can still be had, and otherwise its parent's. May block. */
struct view *image_view(struct image *image);
