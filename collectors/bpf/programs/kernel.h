/* The few kernel fields that the programs read. CO-RE finds their offsets at load time. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define PF_FORKNOEXEC 0x00000040
#define PF_KTHREAD 0x00200000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct mm_struct {
    unsigned long end_code, start_brk, brk, start_stack;
};

struct vm_area_struct {
    unsigned long vm_start, vm_end;
};

struct thread_struct {
    unsigned long fsbase; /* x86-64 */
    struct {
        unsigned long tp_value; /* aarch64 */
    } uw;
};

struct task_struct {
    unsigned int flags;
    int pid, tgid;
    struct mm_struct *mm;
    unsigned long sas_ss_sp, sas_ss_size;
    struct thread_struct thread;
};

#pragma clang attribute pop

/* The kernel keeps the helpers that read memory for programs under such a licence. */
char licence[] SEC("license") = "Dual MIT/GPL";
