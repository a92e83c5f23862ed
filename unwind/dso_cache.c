/*
 * Eviction unpublishes a binary and advances the epoch. The binary is freed once every reader is
 * outside or has entered since, and so cannot have seen it.
 */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "unwind/dso.h"
#include "unwind/dso_private.h"
#include "unwind/quarantine.h"

struct retired {
    struct binary *binary;
    uint64_t epoch; /* the last in which it was published */
};

struct dso_cache {
    _Atomic uint64_t epoch;
    pthread_mutex_t lock; /* never held across a read of a file */
    GHashTable *dsos;
    GPtrArray *readers;
    GArray *retired;
    size_t limit_bytes;
    uint64_t evictions;
};

static guint identity_hash(gconstpointer key)
{
    const struct dso *dso = key;
    return dso->image ? g_bytes_hash(dso->image) : (guint)dso->status.st_ino;
}

static gboolean identity_equal(gconstpointer first, gconstpointer second)
{
    const struct dso *a = first, *b = second;
    if (a->image || b->image)
        return a->image && b->image && g_bytes_equal(a->image, b->image);
    return a->status.st_dev == b->status.st_dev && a->status.st_ino == b->status.st_ino &&
           a->status.st_size == b->status.st_size &&
           a->status.st_ctim.tv_sec == b->status.st_ctim.tv_sec &&
           a->status.st_ctim.tv_nsec == b->status.st_ctim.tv_nsec;
}

static void retired_clear(gpointer element)
{
    binary_free(((struct retired *)element)->binary);
}

struct dso_cache *dso_cache_new(size_t limit_bytes)
{
    elf_version(EV_CURRENT);
    struct dso_cache *cache = g_new0(struct dso_cache, 1);
    cache->epoch = 1;
    pthread_mutex_init(&cache->lock, NULL);
    cache->dsos =
        g_hash_table_new_full(identity_hash, identity_equal, (GDestroyNotify)dso_free, NULL);
    cache->readers = g_ptr_array_new();
    cache->retired = g_array_new(FALSE, FALSE, sizeof(struct retired));
    g_array_set_clear_func(cache->retired, retired_clear);
    cache->limit_bytes = limit_bytes;
    return cache;
}

void dso_cache_free(struct dso_cache *cache)
{
    if (!cache)
        return;
    g_array_unref(cache->retired);
    g_hash_table_destroy(cache->dsos);
    g_ptr_array_unref(cache->readers);
    pthread_mutex_destroy(&cache->lock);
    g_free(cache);
}

void dso_cache_set_limit(struct dso_cache *cache, size_t limit_bytes)
{
    pthread_mutex_lock(&cache->lock);
    cache->limit_bytes = limit_bytes;
    pthread_mutex_unlock(&cache->lock);
}

void dso_cache_add_reader(struct dso_cache *cache, struct dso_reader *reader)
{
    pthread_mutex_lock(&cache->lock);
    g_ptr_array_add(cache->readers, reader);
    pthread_mutex_unlock(&cache->lock);
}

void dso_cache_remove_reader(struct dso_cache *cache, struct dso_reader *reader)
{
    pthread_mutex_lock(&cache->lock);
    g_ptr_array_remove_fast(cache->readers, reader);
    pthread_mutex_unlock(&cache->lock);
}

/*
 * All of these accesses are sequentially consistent. So if a sweep misses this store, the reader's
 * later loads of dso->binary cannot see what that sweep had unpublished.
 */
void dso_cache_enter(struct dso_cache *cache, struct dso_reader *reader)
{
    reader->epoch = cache->epoch;
}

/* Returns a reference to the known DSO with the same identity. If none, `candidate` becomes it. */
static struct dso *intern(struct dso_cache *cache, struct dso *candidate)
{
    pthread_mutex_lock(&cache->lock);
    struct dso *dso = g_hash_table_lookup(cache->dsos, candidate);
    if (!dso) {
        dso = g_steal_pointer(&candidate);
        g_hash_table_add(cache->dsos, dso);
    }
    dso_ref(dso);
    pthread_mutex_unlock(&cache->lock);
    if (candidate)
        dso_free(candidate);
    return dso;
}

struct dso *dso_cache_add_file(struct dso_cache *cache, int fd, const char *path,
                               struct dso_origin origin)
{
    struct stat status = {0};
    bool regular = !fstat(fd, &status) && S_ISREG(status.st_mode);
    /* With no descriptor nothing can read it, and it is like a file that has been rewritten. */
    if (regular && quarantine_holds(&status)) {
        close(fd);
        fd = -1;
    }
    struct dso *candidate = dso_new(fd, &status, path, origin);
    if (regular)
        return intern(cache, candidate);
    dso_free(candidate);
    return NULL;
}

struct dso *dso_cache_add_image(struct dso_cache *cache, const char *name, const void *bytes,
                                size_t size)
{
    /* With a descriptor, it is read like any other. Should this fail, it is an unreadable file. */
    int fd = memfd_create("image", MFD_CLOEXEC);
    struct stat status = {.st_size = write(fd, bytes, size) == (ssize_t)size ? size : 0};
    struct dso *candidate = dso_new(fd, &status, name, (struct dso_origin){0});
    candidate->image = g_bytes_new(bytes, size);
    return intern(cache, candidate);
}

/* Only a sweep frees a binary, so the cache's lock is enough to look at one. */
static size_t dso_bytes(const struct dso *dso)
{
    const struct binary *binary = dso->binary;
    return dso->names_bytes + (binary ? binary->bytes : 0);
}

void dso_cache_read_stats(struct dso_cache *cache, struct dso_cache_stats *stats)
{
    pthread_mutex_lock(&cache->lock);
    *stats = (struct dso_cache_stats){.evictions = cache->evictions};
    GHashTableIter each;
    g_hash_table_iter_init(&each, cache->dsos);
    for (gpointer key; g_hash_table_iter_next(&each, &key, NULL);) {
        const struct dso *dso = key;
        const struct binary *binary = dso->binary;
        stats->files++;
        stats->loaded += binary != NULL;
        stats->rules += binary ? binary->rules.count : 0;
        stats->bytes += dso_bytes(dso);
    }
    pthread_mutex_unlock(&cache->lock);
}

/* A snapshot, since walks go on while candidates are sorted. */
struct candidate {
    struct dso *dso;
    uint64_t last_used;
    size_t bytes;
};

static gint by_eviction_order(gconstpointer first, gconstpointer second)
{
    const struct candidate *a = first, *b = second;
    if (a->last_used != b->last_used)
        return a->last_used < b->last_used ? -1 : 1;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static void evict(struct dso_cache *cache, GArray *candidates, size_t total)
{
    if (total <= cache->limit_bytes)
        return;
    g_array_sort(candidates, by_eviction_order);
    for (guint i = 0; i < candidates->len && total > cache->limit_bytes; i++) {
        const struct candidate *victim = &g_array_index(candidates, struct candidate, i);
        struct retired retired = {dso_unload(victim->dso), cache->epoch};
        if (retired.binary)
            g_array_append_val(cache->retired, retired);
        total -= victim->bytes - MIN(victim->bytes, dso_bytes(victim->dso));
        cache->evictions++;
    }
}

static void free_retired(struct dso_cache *cache)
{
    uint64_t oldest = UINT64_MAX;
    for (guint i = 0; i < cache->readers->len; i++) {
        uint64_t epoch = ((struct dso_reader *)cache->readers->pdata[i])->epoch;
        if (epoch)
            oldest = MIN(oldest, epoch);
    }
    for (guint i = cache->retired->len; i--;)
        if (g_array_index(cache->retired, struct retired, i).epoch < oldest)
            g_array_remove_index_fast(cache->retired, i);
}

/* Looking at a file can block, so the lock is not held for that. */
static void expire_changed_files(struct dso_cache *cache)
{
    g_autoptr(GPtrArray) idle = g_ptr_array_new();
    pthread_mutex_lock(&cache->lock);
    GHashTableIter each;
    g_hash_table_iter_init(&each, cache->dsos);
    for (gpointer key; g_hash_table_iter_next(&each, &key, NULL);)
        if (!((struct dso *)key)->references)
            g_ptr_array_add(idle, dso_ref(key));
    pthread_mutex_unlock(&cache->lock);

    for (guint i = 0; i < idle->len; i++) {
        struct dso *dso = idle->pdata[i];
        if (dso_check_file(dso) != DSO_FILE_INTACT)
            dso->keep_until = 0;
        dso->references--;
    }
}

void dso_cache_sweep(struct dso_cache *cache)
{
    expire_changed_files(cache);
    int64_t now = g_get_monotonic_time();
    /* Closing a file can block, so that is done after the lock is released. */
    g_autoptr(GPtrArray) unused = g_ptr_array_new_with_free_func((GDestroyNotify)dso_free);
    g_autoptr(GArray) candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    size_t total = 0;

    pthread_mutex_lock(&cache->lock);
    GHashTableIter each;
    g_hash_table_iter_init(&each, cache->dsos);
    for (gpointer key; g_hash_table_iter_next(&each, &key, NULL);) {
        struct dso *dso = key;
        struct candidate candidate = {dso, dso->last_used, dso_bytes(dso)};
        if (!dso->references && (!candidate.bytes || now >= dso->keep_until)) {
            g_hash_table_iter_steal(&each);
            g_ptr_array_add(unused, dso);
        } else if (candidate.bytes) {
            g_array_append_val(candidates, candidate);
            total += candidate.bytes;
        }
    }
    evict(cache, candidates, total);
    cache->epoch++;
    free_retired(cache);
    pthread_mutex_unlock(&cache->lock);
}
