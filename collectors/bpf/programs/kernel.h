/* The few kernel fields that the programs read. CO-RE finds their offsets at load time. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define PF_FORKNOEXEC 0x00000040
#define PF_KTHREAD 0x00200000

#define TASK_RUNNING 0
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct mm_struct {
    unsigned long end_code, start_brk, brk, start_stack;
};

struct vm_area_struct {
    unsigned long vm_start, vm_end;
    struct file *vm_file;
};

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[];
};

struct kernfs_node {
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup_subsys_state *parent;
};

/* A cgroup begins with its own state, so a parent's state is the parent. */
struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct list_head {
    struct list_head *next;
};

struct perf_event_attr {
    __u64 config1;
};

enum perf_event_state {
    PERF_EVENT_STATE_INACTIVE = 0,
};

struct perf_event {
    struct list_head event_entry;
    enum perf_event_state state;
    struct perf_event_attr attr;
};

struct perf_event_context {
    struct list_head event_list;
};

struct thread_struct {
    unsigned long fsbase; /* x86-64 */
    struct {
        unsigned long tp_value; /* aarch64 */
    } uw;
};

struct task_struct {
    unsigned int flags, __state;
    unsigned int in_iowait : 1;
    int on_cpu; /* its size varies */
    int pid, tgid;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct css_set *cgroups;
    struct mm_struct *mm;
    unsigned long sas_ss_sp, sas_ss_size;
    struct thread_struct thread;
    struct perf_event_context *perf_event_ctxp;
};

/* Before Linux 6.2, software events had a context of their own, the second. */
struct task_struct___two_contexts {
    struct perf_event_context *perf_event_ctxp[2];
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

/* For a field whose size varies too. The analyser does not know that one of libbpf's cases holds.
 */
#define FLAG_OF(object, field) BPF_CORE_READ_BITFIELD(object, field) /* NOLINT */

static __always_inline void *only_element(void *array)
{
    const __u32 zero = 0;

    return bpf_map_lookup_elem(array, &zero);
}

/* The kernel keeps the helpers that read memory for programs under such a licence. */
char licence[] SEC("license") __weak = "Dual MIT/GPL";
