/*
 * The short-lived child that does what is too heavy or too risky for the daemon: this program,
 * run again with DEBUG_READER_ARGUMENT and a task.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* What all children have used. */
struct child_usage {
    atomic_uint_least64_t count, cpu_ns, peak_bytes;
};

struct child {
    pid_t pid;
    int socket;      /* to its standard input and output */
    uint64_t cpu_ns; /* accounted for so far */
    bool has_reported_peak;
};

/* The files that a child is given appear under these numbers. */
enum {
    CHILD_FD_FILE = 3,
    CHILD_FD_SUPPLEMENT,
    CHILD_FD_END,
};
#define CHILD_FD_COUNT (CHILD_FD_END - CHILD_FD_FILE)

/* `fds` may be NULL, and any of them negative. Returns 0 or a negative errno. */
int child_start(struct child *child, const char *task, const char *argument,
                const int fds[CHILD_FD_COUNT], char *const *environment);

/*
 * Adds what a child has used so far, and returns the CPU time that is new. `peak_bytes` is its own
 * report, or 0: the kernel's figure is never less than the parent's size.
 */
uint64_t child_account(struct child *child, uint64_t peak_bytes, struct child_usage *usage);

/* Ends the child if it still runs, and accounts for the rest. */
void child_finish(struct child *child, struct child_usage *usage);
