/*
 * A view is the file system as one process saw it, with that process's credentials. It outlives
 * the process. Views live in the privileged helper, and are shared, counted, and named by number.
 * Functions return a negative errno on failure.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* The helper's own view, which needs no releasing. */
#define HOST_VIEW 0

/* Returns the number of a process's view. */
int target_view_acquire(uint32_t pid);
void target_view_release(int number);

uid_t target_view_user(int number);

/*
 * Opens a regular file that the process could read itself. Symbolic links stay inside its root.
 * Opening never blocks on a FIFO or wakes a device: what is not regular gives -ENOEXEC.
 */
int target_view_open(int number, const char *path);
