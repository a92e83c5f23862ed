/*
 * Finds the file behind a live process's mapping, and remembers it, so that the next process to
 * map the same file costs one fstat and no request to the helper. Belongs to one thread.
 */
#pragma once

#include "collectors/process_event.h"
#include "daemon/code.h"
#include "daemon/image.h"

#define VDSO_NAME "[vdso]"

struct catalog;

struct catalog *catalog_new(struct dso_cache *cache);
void catalog_free(struct catalog *catalog);

/* Returns a reference, or NULL for memory that holds no ELF file. May block. */
struct code *catalog_find(struct catalog *catalog, struct image *image,
                          const struct memory_map *map);

/* Starts to follow the image's JIT files, if it has JIT code. `map`, just added, may be NULL. */
void catalog_follow_jit(struct catalog *catalog, struct image *image, const struct memory_map *map);

/* Forgets the files that nothing maps. */
void catalog_sweep(struct catalog *catalog);

/* Returns a reference to this process's own vDSO, or NULL. */
struct dso *own_vdso(struct dso_cache *cache);
