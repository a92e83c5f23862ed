/* What passes between the daemon and its helper: fixed-size messages, each with one descriptor. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "collectors/privileged.h"

enum helper_operation {
    HELPER_OPEN_EVENT,
    HELPER_HOLD_RING,
    HELPER_DROP_RING,
    HELPER_OPEN_PROC,
    HELPER_OPEN_KALLSYMS,
    HELPER_ACQUIRE_VIEW,
    HELPER_RELEASE_VIEW,
    HELPER_OPEN_ELF,
    HELPER_OPEN_MAPPING,
    HELPER_OPEN_PERF_MAP,
    HELPER_COPY_VDSO,
    HELPER_NEW_PROBE,
    HELPER_FREE_PROBE,
    HELPER_SET_PROBE_OUTPUT,
    HELPER_ATTACH_PROBE,
    HELPER_START_WAITS,
    HELPER_OPEN_SWEEP_BUFFER,
    HELPER_OPEN_SWEEP,
    HELPER_NAME_KERNEL,
    HELPER_OPERATION_COUNT,
};

/* Each operation uses the fields that its function in privileged.h takes. */
struct helper_request {
    enum helper_operation operation;
    uint32_t pid, tid, cpu;
    int32_t view, probe;
    enum proc_file proc_file;
    uint64_t until_ns;
    size_t ring_size, address_count;
    struct probe_options probe_options;
    struct event_request event;
    struct memory_map map; /* its path is the one below */
    union {
        char path[PATH_MAX];
        uint64_t addresses[KERNEL_NAME_BATCH];
    };
};

/* `fd` is negative for none. Returns 0 or a negative errno. */
int wire_send(int socket, const void *message, size_t size, int fd);

/* Receives exactly `size` bytes. Sets `fd` to the descriptor that came, or a negative errno. */
int wire_receive(int socket, void *message, size_t size, int *fd);

/* The helper's whole life: it answers each request with an int, until the daemon hangs up. */
void helper_serve(int socket);
