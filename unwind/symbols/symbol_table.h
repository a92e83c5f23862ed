/*
 * Looks addresses up in an ELF symbol table. The table streams past the sorted addresses once, so
 * nothing is sorted, indexed or kept, and only the names that are needed are read.
 */
#pragma once

#include "unwind/symbols/elf_file.h"

struct symbol_match {
    const char *name;  /* as the table spells it; NULL if no symbol holds the address */
    const char *label; /* else the symbol just before the address, if that has no size */
    bool label_is_function;
    uint64_t boundary; /* without a name: where the symbol just before the address ends */
};

/*
 * Fills in the matches that have no name yet. `addresses` ascend, `table` may be NULL, and the
 * names are put in `strings`.
 */
void symbol_table_search(const struct elf_file *file, const GElf_Shdr *table,
                         const uint64_t *addresses, size_t count, struct symbol_match *matches,
                         GStringChunk *strings);
