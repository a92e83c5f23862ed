/* Functions, inlined calls, files and lines from DWARF. For the child only. */
#pragma once

#include "unwind/symbols/names.h"

/*
 * Calls `receive`, in order, for those of the ascending `addresses` that the file describes.
 * `supplement_fd` is its dwz file, or anything else if it has none. A name may be NULL.
 */
void dwarf_names_find(int fd, int supplement_fd, const uint64_t *addresses, size_t count,
                      names_fn *receive, void *context);
