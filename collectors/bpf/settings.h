/* What the loader tells the BPF programs, in a map of one element. Shared by both. */
#pragma once

#include <linux/types.h>

struct probe_settings {
    __u32 max_stack_bytes;
};
