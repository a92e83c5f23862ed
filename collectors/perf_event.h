/*
 * The perf events that profd uses. A request describes one in a few checked fields, so that the
 * privileged helper never takes raw attributes from the daemon.
 */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "collectors/event_spec.h"

enum scope {
    SCOPE_MACHINE,
    SCOPE_CGROUP,
    SCOPE_TREE, /* a process, with the threads and children that it starts */
};

enum event_role {
    /* Holds a ring that other events write to, and so outlives every thread of the target. */
    EVENT_RING,
    EVENT_BPF_RING, /* the same, and carries what the BPF program writes */
    EVENT_SAMPLES,
    EVENT_PROCESSES,
};

struct event_request {
    enum event_role role;
    enum scope scope;
    int32_t cpu;
    int32_t tid;        /* SCOPE_TREE */
    bool on_exec;       /* SCOPE_TREE: the event enables itself at the next exec */
    uint32_t watermark; /* rings: bytes written between wake-ups */
    bool count_lost;    /* read() gives the number of lost records too; Linux 6.0 */

    uint64_t tree_tag; /* EVENT_PROCESSES: by which a probe knows the tree */

    /* EVENT_SAMPLES */
    struct event_spec spec;
    uint32_t frequency;
    uint16_t kernel_frames;
    uint32_t stack_bytes; /* 0 if a probe delivers the registers and the stack */
};

/* Returns false for a request that makes no sense. */
bool perf_event_describe(const struct event_request *request, struct perf_event_attr *attr);

/* Opens the event, disabled. Returns a descriptor or a negative errno. */
int perf_event_create(const struct event_request *request, int cgroup_fd);

/* The number that the event's records start with. Returns 0 or a negative errno. */
int perf_event_id(int fd, uint64_t *id);
