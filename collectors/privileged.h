/*
 * Everything that needs privilege happens in one small helper process, which checks each request
 * and passes back descriptors. The rest of the daemon can then run with no capabilities.
 *
 * A process has one helper. Any thread may call it, and calls take turns. They return a negative
 * errno on failure, and -EPIPE once the helper has died.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "collectors/bpf/kernel_names.h"
#include "collectors/bpf/probe.h"
#include "collectors/perf_event.h"
#include "collectors/process_event.h"
#include "collectors/procfs.h"
#include "collectors/ring.h"
#include "collectors/target_files.h"

/* Forks the helper. Call it before starting a thread or dropping privileges. */
int privileged_start(void);
/* Waits for the helper to exit. */
void privileged_stop(void);

pid_t privileged_pid(void);
/* Reports a hang-up when the helper dies. Poll it for nothing else. */
int privileged_watch_fd(void);

/* These mirror perf_event.h, ring.h, procfs.h and target_files.h. */

int privileged_open_event(const struct event_request *request, int cgroup_fd);
int privileged_map_ring(struct ring *ring, int fd, size_t size);

int privileged_open_proc(uint32_t pid, uint32_t tid, enum proc_file file);
int privileged_open_kallsyms(void);

int privileged_acquire_view(uint32_t pid);
void privileged_release_view(int view);
int privileged_open_elf(int view, const char *path);
int privileged_open_mapping(uint32_t pid, const struct memory_map *map, int view);
int privileged_open_perf_map(int view, uint32_t own_pid);
int privileged_copy_vdso(uint32_t pid);

/* These mirror bpf/probe.h and bpf/kernel_names.h. A probe goes by its number. */

int privileged_new_probe(const struct probe_options *options);
void privileged_free_probe(int probe);
int privileged_set_probe_output(int probe, uint32_t cpu, int event);
int privileged_attach_probe(int probe, int event);
int privileged_start_waits(int probe);
int privileged_open_sweep_buffer(int probe);
int privileged_open_sweep(int probe, uint64_t until_ns);

#define KERNEL_NAME_BATCH 256

/* `count` is at most KERNEL_NAME_BATCH. */
int privileged_name_kernel(const uint64_t *addresses, size_t count, struct kernel_name *names);
