/*
 * Opens a target's files inside the privileged helper. Whatever is asked for, only regular files
 * that hold code or names for code come back. Functions return a negative errno on failure.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "collectors/process_event.h"
#include "collectors/target_view.h"

/* Opens an ELF file by its path in a view. */
int target_open_elf(int view, const char *path);

/* Opens /tmp/perf-PID.map if the view's user or root owns it. The PID is the process's own idea. */
int target_open_perf_map(int view, uint32_t own_pid);

/*
 * Opens the ELF file or jitdump behind a process's mapping; if the process is gone, by its path in
 * `view`, provided that it is still the same file. Gives -ENOEXEC if the file is neither.
 */
int target_open_mapping(uint32_t pid, const struct memory_map *map, int view);

/* A runtime announces its jitdump by mapping it as if it were code. */
bool target_is_jit_dump(const char *path);

/* Returns a descriptor with a copy of a process's vDSO. */
int target_copy_vdso(uint32_t pid);
