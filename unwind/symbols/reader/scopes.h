/* The functions and inlined calls around addresses, found in one walk of their unit. */
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>

struct scope {
    const struct scope *caller; /* NULL for a function that is not inlined */
    Dwarf_Die die;
};

/*
 * Sets the innermost scope of each of the ascending `addresses`, or leaves it NULL. The scopes are
 * added to `owner`.
 */
void scopes_find(Dwarf_Die *unit, const uint64_t *addresses, size_t count,
                 const struct scope **innermost, GPtrArray *owner);

/* A function's name as it is spelt in the file. */
struct spelling {
    const char *linkage, *plain; /* either may be NULL */
    GPtrArray *around; /* without a linkage name: its namespaces and classes, outermost first */
};

/* Does not touch the strings themselves, so that they can be inflated in order later. */
struct spelling spelling_of(Dwarf_Die die);
