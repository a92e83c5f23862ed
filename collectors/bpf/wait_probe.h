/* The half of a probe that times waits. Its functions mirror those of probe.h. */
#pragma once

#include <stdint.h>

#include "collectors/bpf/settings.h"

struct wait_probe;

int wait_probe_new(const struct probe_settings *settings, uint32_t cpu_count,
                   struct wait_probe **probe);
void wait_probe_free(struct wait_probe *probe);

int wait_probe_set_output(struct wait_probe *probe, uint32_t cpu, int event);
int wait_probe_start(struct wait_probe *probe);
int wait_probe_open_sweep_buffer(struct wait_probe *probe);
int wait_probe_open_sweep(struct wait_probe *probe, uint64_t until_ns);
