/* What the cache, the loader and the walk share about a DSO and its loaded state. */
#pragma once

#include <gelf.h>
#include <glib.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "unwind/binary.h"
#include "unwind/dso_file.h"
#include "unwind/rule_table.h"

struct dso {
    struct binary *_Atomic binary; /* NULL until loaded, and after eviction */
    _Atomic uint64_t last_used;    /* the cache's epoch at the time */
    _Atomic size_t references;     /* rises from 0 only under the cache's lock */
    _Atomic int64_t keep_until;    /* without references, in monotonic microseconds */
    int fd;
    struct stat status; /* when it was added */
    GBytes *image;      /* the identity of a DSO that has no file */
    char *path;
    struct dso_origin origin;

    pthread_mutex_t header_lock;
    bool header_read, is_elf;
    char *build_id;

    pthread_mutex_t lock;          /* for all of `binary` but look-ups of rules */
    _Atomic bool holder_may_block; /* so workers must not wait for `lock` */

    pthread_mutex_t names_lock;
    struct dso_names names;
    _Atomic size_t names_bytes;
};

/* Takes `fd` and `origin`. It starts with no references. */
struct dso *dso_new(int fd, const struct stat *status, const char *path, struct dso_origin origin);
void dso_free(struct dso *dso);

/* Drops what it can without waiting. Returns the binary, which walks may still be using. */
struct binary *dso_unload(struct dso *dso);

/* Locks and loads, blocking as needed. */
struct binary *dso_lock_binary(struct dso *dso);
void dso_unlock_binary(struct dso *dso);

#define BINARY_MAX_PARTS 8
#define BINARY_MAX_TABLE_BYTES ((size_t)128 << 20)

struct mapped_segment {
    struct extent in_file;
    uint64_t address;
};

/* What every walk reads comes first, to share a cache line. */
struct binary {
    const struct architecture *arch; /* NULL if there is nothing to unwind with */
    bool is_elf;
    struct mapped_segment first_code;
    struct rule_table rules;

    size_t segment_count;
    GElf_Phdr *segments;

    struct dso *dso;
    uint64_t entry;
    GHashTable *sections; /* name to struct extent */
    struct file_reader *reader;
    struct {
        const struct binary_part *part;
        void *state;
    } parts[BINARY_MAX_PARTS];
    size_t other_bytes;
    _Atomic size_t bytes;

    size_t effort;    /* spent on the current question */
    bool would_block; /* a read has failed because the lock's holder may not wait */
    GArray *wanted;   /* the keys that dso_load() is to answer */
};

/* Blocks. A file that is of no use gives a binary that says so. */
struct binary *binary_new(struct dso *dso);
void binary_free(struct binary *binary);

/* Brings `bytes` up to date. */
void binary_count_bytes(struct binary *binary);

/* The executable segment that holds an offset of the file. False if there is none. */
bool binary_mapped_segment(const struct binary *binary, uint64_t offset,
                           struct mapped_segment *found);

/* Blocks. Returns all of a range of addresses, to g_free(), or NULL. */
void *binary_read_extent(struct binary *binary, struct extent extent);

/* The addresses from `address` to the end of what the file holds of its segment. */
struct extent binary_rest_of_segment(const struct binary *binary, uint64_t address);

/* What can be asked about a site. The answer is a struct rule, unless it says otherwise. */
enum question {
    ASK_RULE = 1,
    ASK_SECOND_OPINION,
    ASK_LANDING,    /* RULE_CALL if a function may return there, RULE_ROOT if a coroutine does */
    ASK_SUCCESSORS, /* a struct site_list */
    ASK_CALLEES,    /* likewise */
};

struct site_list {
    uint64_t function; /* that holds the site asked about, or 0 */
    bool open;         /* there may be more */
    size_t count;
    struct reached_site sites[];
};

static inline uint64_t question_key(enum question question, struct code_site site)
{
    return (site.address << 5) + (question << 2 | site.is_return << 1 | site.mode);
}

/* Answers what is not in `rules` yet. Never waits for a file: NULL means dso_load() first. */
const void *binary_answer(struct binary *binary, uint64_t key);

/* With dso_lock_binary(). */
void binary_answer_wanted(struct binary *binary);

/* A thread that walks. Nothing that it could have seen since it entered is freed. */
struct dso_reader {
    _Atomic uint64_t epoch; /* 0 while outside */
};

void dso_cache_add_reader(struct dso_cache *cache, struct dso_reader *reader);
void dso_cache_remove_reader(struct dso_cache *cache, struct dso_reader *reader);
void dso_cache_enter(struct dso_cache *cache, struct dso_reader *reader);
