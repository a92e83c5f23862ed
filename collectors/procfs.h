/* Reads the text files and directories of /proc and /sys. Any thread may call these. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "collectors/process_event.h"

enum proc_file {
    PROC_MAPS,
    PROC_COMM,
    PROC_CGROUP,
    PROC_STAT,
    PROC_STATUS,
    PROC_THREADS, /* a directory */
};

/* Opens a file about one thread. Returns a descriptor or a negative errno. */
int procfs_open(uint32_t pid, uint32_t tid, enum proc_file file);

/* These three take `fd`, and treat a negative one as a file that cannot be read. */

/* Returns the whole text, or NULL. */
char *procfs_read_text(int fd);

/* Appends to `ids`, an array of uint32_t, the directory's entries that are numbers. */
void procfs_list_ids(int fd, GArray *ids);

typedef void memory_map_fn(const struct memory_map *map, void *context);

/* Reports each executable mapping in a maps file. */
void procfs_read_maps(int fd, memory_map_fn *report, void *context);

/* Appends the processes of a cgroup's directory, and of the cgroups below it. */
void procfs_list_cgroup(const char *directory, GArray *pids);

/* Returns the online CPUs, as an array of uint32_t. */
GArray *procfs_online_cpus(void);

/* Returns /proc/sys/kernel/NAME, or `otherwise` if it cannot be read. */
int64_t procfs_kernel_setting(const char *name, int64_t otherwise);
