/* What differs between machines: registers, the thread pointer, signal frames. */
#pragma once

#include "collectors/bpf/programs/kernel.h"

/* Where the kernel's first frame on an alternate signal stack keeps the interrupted sp. */
struct signal_frame {
    __u32 first_probe; /* from the aligned top of the stack down to the highest possible uc_stack */
    __u32 alignment;
    __u32 sp_offset; /* from uc_stack */
};

#if defined(HOST_aarch64)

#define REGISTER_MASK 0x1ffffffffULL
#define REGISTER_COUNT 33
#define REGISTER_SP 31
#define REGISTER_PC 32
#define REGISTER_GO 28
#define GO_TLS_OFFSET 16
#define SIGNAL_FRAME ((struct signal_frame){.first_probe = 4096, .alignment = 16, .sp_offset = 416})
/* A 32-bit frame has a fixed size, so its sp lies this far below the aligned top. */
#define SIGNAL_SP_32 668
#define PSR_MODE32_BIT 0x10

/* Fills in registers in perf's order. Returns whether the task is a 32-bit one. */
static __always_inline bool registers_read(struct task_struct *task, __u64 *registers)
{
    const __u64 *saved = (const __u64 *)bpf_task_pt_regs(task);
    __u64 status = 0;

    bpf_probe_read_kernel(registers, REGISTER_COUNT * sizeof(__u64), saved);
    bpf_probe_read_kernel(&status, sizeof(status), saved + REGISTER_COUNT);
    if (!(status & PSR_MODE32_BIT))
        return false;
    /* As perf does, give sp, lr and pc under both machines' numbers. */
    registers[REGISTER_SP] = (__u32)registers[13];
    registers[30] = registers[14];
    registers[15] = registers[REGISTER_PC];
    return true;
}

static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
    return task->thread.uw.tp_value;
}

#else

#define REGISTER_MASK 0xff01ffULL
#define REGISTER_COUNT 17
#define REGISTER_SP 7
#define REGISTER_PC 8
#define GO_TLS_OFFSET (-8)
#define SIGNAL_FRAME ((struct signal_frame){.first_probe = 944, .alignment = 64, .sp_offset = 144})
#define USER32_CS 0x23

/* The layout is part of ptrace's interface. */
struct saved_registers {
    __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    __u64 orig_ax, ip, cs, flags, sp;
};

static __always_inline bool registers_read(struct task_struct *task, __u64 *registers)
{
    struct saved_registers r;

    bpf_probe_read_kernel(&r, sizeof(r), (const void *)bpf_task_pt_regs(task));
    const __u64 ordered[REGISTER_COUNT] = {r.ax,  r.bx,  r.cx,  r.dx,  r.si, r.di,
                                           r.bp,  r.sp,  r.ip,  r.r8,  r.r9, r.r10,
                                           r.r11, r.r12, r.r13, r.r14, r.r15};
    __builtin_memcpy(registers, ordered, sizeof(ordered));
    return (__u16)r.cs == USER32_CS;
}

static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
    return task->thread.fsbase;
}

#endif
