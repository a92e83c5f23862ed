/* Which function each address of a DSO is in, from all that names functions short of DWARF. */
#pragma once

#include "unwind/symbols/debug_query.h"
#include "unwind/symbols/elf_file.h"
#include "unwind/symbols/name_cache.h"

struct function_search {
    struct dso *dso;
    const struct elf_file *binary, *debug; /* either may be NULL */
    const uint64_t *addresses;             /* ascending */
    size_t count;
    struct name_cache *cache; /* holds the strings */
    struct debug_readers *readers;
};

struct function_name {
    struct source_name name; /* `function` is NULL if nothing names it */
    uint64_t start;          /* of a function that has no name */
    bool is_stub;
};

void function_names_find(const struct function_search *search, struct function_name *functions);
