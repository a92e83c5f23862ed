#include "unwind/symbols/name_cache.h"

#include <glib.h>
#include <string.h>

/* A slot in a hash table that is half full, and malloc's header. */
#define ENTRY_OVERHEAD 40

struct entry {
    uint64_t address; /* first, as the key */
    size_t depth;
    struct source_name names[];
};

struct name_cache {
    GHashTable *entries, *strings;
    size_t bytes;
};

struct name_cache *name_cache_new(void)
{
    struct name_cache *cache = g_new0(struct name_cache, 1);

    cache->entries = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    cache->strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return cache;
}

void name_cache_free(struct name_cache *cache)
{
    if (!cache)
        return;
    g_hash_table_unref(cache->entries);
    g_hash_table_unref(cache->strings);
    g_free(cache);
}

size_t name_cache_bytes(const struct name_cache *cache)
{
    return cache->bytes;
}

const char *name_cache_intern(struct name_cache *cache, const char *text)
{
    char *copy = text ? g_hash_table_lookup(cache->strings, text) : NULL;

    if (text && !copy) {
        copy = g_strdup(text);
        g_hash_table_add(cache->strings, copy);
        cache->bytes += strlen(copy) + ENTRY_OVERHEAD;
    }
    return copy;
}

static size_t entry_size(size_t depth)
{
    return sizeof(struct entry) + depth * sizeof(struct source_name);
}

void name_cache_add(struct name_cache *cache, uint64_t address, const struct source_name *names,
                    size_t depth)
{
    size_t size = entry_size(depth);
    struct entry *entry = g_malloc(size);

    entry->address = address;
    entry->depth = depth;
    memcpy(entry->names, names, depth * sizeof *names);
    g_hash_table_add(cache->entries, entry);
    cache->bytes += size + ENTRY_OVERHEAD;
}

const struct source_name *name_cache_find(const struct name_cache *cache, uint64_t address,
                                          size_t *depth)
{
    const struct entry *entry = g_hash_table_lookup(cache->entries, &address);

    if (!entry)
        return NULL;
    *depth = entry->depth;
    return entry->names;
}

void name_cache_remove(struct name_cache *cache, uint64_t address)
{
    size_t depth;

    if (name_cache_find(cache, address, &depth)) {
        g_hash_table_remove(cache->entries, &address);
        cache->bytes -= entry_size(depth) + ENTRY_OVERHEAD;
    }
}
