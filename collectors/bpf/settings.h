/* What the loader tells the BPF programs, in a map of one element. Shared by both. */
#pragma once

#include <linux/types.h>

/* With neither a tree nor a cgroup, every task is a target. */
struct probe_settings {
    __u64 tree_tag;
    __u64 cgroup_id;
    __u64 period_ns; /* what a chosen short wait stands for, at the least */
    __u64 sweep_until_ns;
    __u32 pid_namespace; /* the inode of the one that all ids belong to */
    __u32 max_stack_bytes;
};
