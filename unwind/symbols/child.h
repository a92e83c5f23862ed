/*
 * The short-lived child that does what is too heavy or too risky for the daemon: this program,
 * run again with DEBUG_READER_ARGUMENT and a task.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

/* What all children have used. */
struct child_usage {
    atomic_uint_least64_t count, cpu_ns, peak_bytes;
};

struct child {
    pid_t pid;
    int output; /* a pipe from its standard output */
};

/* The descriptors that a child is given appear under these numbers. */
enum {
    CHILD_FD_ADDRESSES = 3,
    CHILD_FD_FILE,
    CHILD_FD_SUPPLEMENT,
    CHILD_FD_END,
};
#define CHILD_FD_COUNT (CHILD_FD_END - CHILD_FD_ADDRESSES)

/* `fds` may be NULL, and any of them negative. Returns 0 or a negative errno. */
int child_start(struct child *child, const char *task, const char *argument,
                const int fds[CHILD_FD_COUNT], char *const *environment);

/*
 * Ends the child if it still runs, and accounts for it. `peak_bytes` is its own report or 0: the
 * kernel's figure is never less than the parent's size. Returns the CPU time that it used.
 */
uint64_t child_finish(struct child *child, uint64_t peak_bytes, struct child_usage *usage);
