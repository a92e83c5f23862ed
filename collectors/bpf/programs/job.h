/* What a job's programs share: its settings. */
#pragma once

#include "collectors/bpf/programs/kernel.h"
#include "collectors/bpf/settings.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct probe_settings));
    __uint(max_entries, 1);
} settings SEC(".maps");

static __always_inline struct probe_settings *job_settings(void)
{
    const __u32 zero = 0;

    return bpf_map_lookup_elem(&settings, &zero);
}
