/* The names found so far in one DSO, by address. It belongs to one thread at a time. */
#pragma once

#include "unwind/symbols/names.h"

struct name_cache;

struct name_cache *name_cache_new(void);
void name_cache_free(struct name_cache *cache);

size_t name_cache_bytes(const struct name_cache *cache);

/* The cache's own copy of `text`, which may be NULL. */
const char *name_cache_intern(struct name_cache *cache, const char *text);

/* The strings of `names` must be the cache's own. */
void name_cache_add(struct name_cache *cache, uint64_t address, const struct source_name *names,
                    size_t depth);

void name_cache_remove(struct name_cache *cache, uint64_t address);

/* NULL if the address has not been added. */
const struct source_name *name_cache_find(const struct name_cache *cache, uint64_t address,
                                          size_t *depth);
