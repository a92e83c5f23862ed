/* Stubs in the procedure linkage table, which have no symbols: each is known by its target. */
#pragma once

#include "unwind/symbols/elf_file.h"

struct plt_target {
    const char *symbol; /* or NULL */
    uint64_t resolver;  /* without a symbol: the address of a local IFUNC, or 0 */
};

/* Whether `address` is in one of the file's PLT sections. */
bool plt_holds(const struct elf_file *file, uint64_t address);

/*
 * Decodes the stub around each address, and follows its GOT slot to a relocation. A target stays
 * empty where there is no stub, as in the table's header. Symbols are put in `strings`.
 */
void plt_find_targets(const struct elf_file *file, const uint64_t *addresses, size_t count,
                      struct plt_target *targets, GStringChunk *strings);
