/* Which compilation unit each address belongs to. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

/* What has been learnt of a file's units, so that a later query need not pass them all again. */
struct units;

/* It lasts until the child exits. */
struct units *units_new(Dwarf *dwarf);

/* `indexes` ascend, and index the addresses that lie in `unit`. */
typedef void unit_fn(Dwarf_Die *unit, const uint64_t *indexes, size_t count, void *context);

/* Visits the units that hold any of the ascending `addresses`, in the order of the file. */
void units_visit(struct units *units, const uint64_t *addresses, size_t count, unit_fn *visit,
                 void *context);

/* Linkers leave the debug information of discarded code in place, and move it to address 0. */
static inline bool is_discarded(uint64_t start)
{
    return start <= 1;
}
