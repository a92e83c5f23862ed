/*
 * A synthetic host, which writes what its kernel would. Its DSOs are copies of library.c, named
 * 0.so, 1.so and so on; each program has eight of its own. Its stacks are real ones, taken in this
 * process through the first eight, and every process maps its own eight at those addresses.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/profile.h"

struct host_size {
    unsigned cpus, processes, dsos;
};

struct host;

/* Exits if the DSOs in `directory`, an absolute path, cannot be loaded. */
struct host *host_new(const char *directory, struct host_size size);
void host_free(struct host *host);

/* Starts `count` processes. Once the host is full, each takes the place of one that exits. */
void host_start_processes(struct host *host, unsigned count);

/* Writes `count` samples on each CPU. A sixteenth of the processes get half of them. */
void host_sample(struct host *host, unsigned count);

/* Whether a stack is whole, and has its steps in order, by name, in its own program's DSOs. */
bool host_recognizes(const struct host *host, const struct profile *window, uint32_t stack);
