/* Functions, inlined calls, files and lines from DWARF. For the child only. */
#pragma once

#include "unwind/symbols/names.h"
#include "unwind/symbols/reader/units.h"

/* `supplement_fd` is the dwz file, or anything else if there is none. NULL without DWARF. */
struct units *dwarf_names_open(int fd, int supplement_fd);

/*
 * Calls `receive`, in order, for those of the ascending `addresses` that the file describes.
 *  A name may be NULL.
 */
void dwarf_names_find(struct units *units, const uint64_t *addresses, size_t count,
                      names_fn *receive, void *context);
