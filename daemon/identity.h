/*
 * Who a sample belongs to. It is counted apart from the process table, since a window names its
 * processes after they are gone. Any thread may use it.
 */
#pragma once

#include <stdint.h>

#include "collectors/process_event.h"
#include "daemon/refcount.h"

#define UNKNOWN_COMM "[unknown]"

struct identity {
    refcount references;
    uint32_t pid;
    char comm[COMM_SIZE];
    atomic_bool running; /* so that /proc/PID is about this process */
    char *cgroup;        /* the last one seen; use the functions below */
};

/* Starts in the cgroup of `before`, which may be NULL. */
struct identity *identity_new(uint32_t pid, const char *comm, struct identity *before);
struct identity *identity_ref(struct identity *identity);
void identity_unref(struct identity *identity);

/* Reads the cgroup again if the process is running: moving to another one makes no event. */
void identity_refresh(struct identity *identity);

/* Returns a copy, or NULL. */
char *identity_cgroup(struct identity *identity);
