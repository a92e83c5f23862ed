/* Reads a running process from /proc. */
#pragma once

#include "daemon/catalog.h"

/*
 * Returns an image that holds from `from_ns`; an empty one if the process is gone. `before` is the
 * image that it corrects, or NULL. May block.
 */
struct image *snapshot_take(struct catalog *catalog, uint32_t pid, const struct image *before,
                            uint64_t from_ns);
