/*
 * A DSO is one executable file or library, shared by every process that maps it, with the rules
 * and names found in it so far. It is identified by its file (device, inode, size, change time):
 * paths and build IDs can be forged.
 *
 * All functions may be called from any thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "unwind/arch.h"

struct dso;
struct dso_cache;

/* The file system that a DSO was found in, where its debug files may be too. */
struct dso_origin {
    /* Opens an ELF file by absolute path. Returns a descriptor or a negative errno. */
    int (*open)(void *context, const char *path);
    void (*release)(void *context);
    void *context;
};

struct dso_cache_stats {
    uint64_t files, loaded, rules, bytes, evictions;
};

struct dso_cache *dso_cache_new(size_t limit_bytes);
void dso_cache_free(struct dso_cache *cache);

void dso_cache_set_limit(struct dso_cache *cache, size_t limit_bytes);
void dso_cache_read_stats(struct dso_cache *cache, struct dso_cache_stats *stats);

/*
 * Returns a reference to the DSO for an open file, or NULL if it is not a regular file. Reads
 * nothing. Takes `fd` and `origin`, and releases them if the file is known already.
 */
struct dso *dso_cache_add_file(struct dso_cache *cache, int fd, const char *path,
                               struct dso_origin origin);

/* Returns a reference to the DSO for an image that has no file, the vDSO. Copies the bytes. */
struct dso *dso_cache_add_image(struct dso_cache *cache, const char *name, const void *bytes,
                                size_t size);

/*
 * Closes DSOs that nobody refers to: after a minute if they are loaded and their file is intact,
 * and otherwise at once. Unloads the least used until the cache is within its limit. Call it about
 * once a window.
 */
void dso_cache_sweep(struct dso_cache *cache);

struct dso *dso_ref(struct dso *dso);
void dso_unref(struct dso *dso);

/* Reads what walks have found missing so far, and blocks while it does. */
void dso_load(struct dso *dso);

/* A mapped file that is not ELF holds JIT code. Blocks if the file's headers are not read yet. */
bool dso_is_elf(struct dso *dso);

enum dso_file_state {
    DSO_FILE_INTACT,
    DSO_FILE_DELETED,
    DSO_FILE_REWRITTEN,
};

/* Compares the file with what it was when it was added. */
enum dso_file_state dso_check_file(struct dso *dso);

const char *dso_path(const struct dso *dso);

/* In hexadecimal, or NULL if there is none. Blocks if the file's headers are not read yet. */
const char *dso_build_id(struct dso *dso);
