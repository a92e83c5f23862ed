/* What keeps a process table up to date, whether it comes from a ring, a file or /proc. */
#pragma once

#include <stdint.h>

#define COMM_SIZE 16

enum process_event_type {
    PROCESS_FORK, /* a new process, or a new thread if `pid` equals `parent_pid` */
    PROCESS_EXEC,
    PROCESS_RENAME,
    PROCESS_MAP,  /* of executable memory */
    PROCESS_EXIT, /* of one thread */
};

/* A file as the kernel describes it in a mapping. All zero for anonymous memory. */
struct file_id {
    uint64_t device, inode;
    uint64_t generation; /* 0 if unknown */
};

struct memory_map {
    uint64_t start, end, file_offset;
    struct file_id file;
    const char *path;
    const uint8_t *build_id; /* a recording may have this in place of `file` */
    uint8_t build_id_size;
};

struct process_event {
    enum process_event_type type;
    uint64_t time_ns;
    uint32_t pid, tid;
    uint32_t parent_pid, parent_tid; /* PROCESS_FORK */
    char comm[COMM_SIZE];            /* PROCESS_EXEC and PROCESS_RENAME */
    struct memory_map map;           /* PROCESS_MAP */
};
