/*
 * Opens a target's files inside the privileged helper. Whatever is asked for, only regular files
 * that hold code or debug information come back, and opening never blocks on a FIFO or wakes a
 * device. Functions return a negative errno on failure.
 *
 * A view is the file system as one process saw it, with that process's credentials. It outlives
 * the process. Views are shared, counted, and named by number.
 */
#pragma once

#include <stdint.h>

#include "collectors/process_event.h"

/* The helper's own view, which needs no releasing. */
#define HOST_VIEW 0

/* Returns the number of a process's view. */
int target_view_acquire(uint32_t pid);
void target_view_release(int view);

/* Opens an ELF file by its path in a view. Symbolic links stay inside the view. */
int target_open_elf(int view, const char *path);

/*
 * Opens the ELF file behind a process's mapping; if the process is gone, by its path in `view`,
 * provided that it is still the same file. Gives -ENOEXEC if the file is no ELF file.
 */
int target_open_mapping(uint32_t pid, const struct memory_map *map, int view);

/* Returns a descriptor with a copy of a process's vDSO. */
int target_copy_vdso(uint32_t pid);
