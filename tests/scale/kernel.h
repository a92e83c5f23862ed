/*
 * Stands in for the kernel's side of perf, with any number of CPUs, for one job. The linker sends
 * the sampler's calls here; nothing is sampled. All is for the main thread.
 */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

/* Above any real PID. To /proc and to kill(), each of these is this process. */
#define FIRST_SYNTHETIC_PID 5000000U

enum ring_use {
    RING_SAMPLES,
    RING_PROCESSES,
};

/* Call it before the job starts. */
void kernel_set_cpus(unsigned count);

/* Writes a record, and flushes first if the ring is nearly full. */
void kernel_write(unsigned cpu, enum ring_use use, uint32_t type, uint16_t misc,
                  const GByteArray *body);

/* Wakes the readers of all rings of one use, and returns when they have emptied them. */
void kernel_flush(enum ring_use use);

/* How long the workers have taken over all those flushes. */
uint64_t kernel_draining_ns(void);
