/* The job that the programs serve. */
#pragma once

#include "collectors/bpf/programs/kernel.h"
#include "collectors/bpf/settings.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct probe_settings));
    __uint(max_entries, 1);
} settings SEC(".maps") __weak;
