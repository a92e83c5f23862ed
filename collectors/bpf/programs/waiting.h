/* The wait that a thread is in, as the scheduler's hooks and the sweep both see it. */
#pragma once

#include "collectors/bpf/programs/copy.h"
#include "collectors/bpf/programs/target.h"

/*
 * Short waits are laid end to end and cut into strata, each with one point at random. The wait
 * that holds a point stands for the whole stratum. So every stack's share is unbiased, a regular
 * program cannot fall into step, and a thread's total is off by less than one stratum.
 */
struct strata {
    __u64 until_point, after_point, length;
};

struct thread {
    /* From when its wait is not yet counted. Whoever swaps this counts it. 0 if there is none. */
    __u64 since_ns;
    __u64 woken_ns; /* 0 while it is blocked */
    __u32 blocked_on_io;
    __u32 sweep_tries;
    struct strata sleeping, on_io, queued;
};

/* The threads that have been adopted. The kernel frees each entry with its thread. */
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread);
} threads SEC(".maps") __weak;

static __always_inline struct thread *thread_find(struct task_struct *task)
{
    return bpf_task_storage_get(&threads, task, NULL, 0);
}

/* Journal commits and network file systems block without setting in_iowait. */
static __always_inline void wait_begin(struct thread *thread, struct task_struct *task, __u32 state,
                                       __u64 now)
{
    thread->blocked_on_io = FLAG_OF(task, in_iowait) ||
                            (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
    thread->woken_ns = state == TASK_RUNNING ? now : 0;
    thread->since_ns = state & TASK_DEAD ? 0 : now;
}

/* Follows a thread from now on. It allocates, which is not safe under the scheduler's locks. */
static __always_inline void wait_adopt(struct task_struct *task, __u32 state)
{
    struct thread initial = {0};

    wait_begin(&initial, task, state, bpf_ktime_get_ns());
    bpf_task_storage_get(&threads, task, &initial, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

static __always_inline struct wait wait_measure(const struct thread *thread, __u64 since, __u64 now)
{
    __u64 woken = thread->woken_ns;

    woken = !woken || woken > now ? now : woken < since ? since : woken;
    return (struct wait){.blocked_ns = woken - since,
                         .queued_ns = now - woken,
                         .blocked_on_io = thread->blocked_on_io};
}

/* Begins a sample with the wait and the kernel's frames. The task is not running. */
static __always_inline void capture_wait(const struct capturer *c, const struct probe_settings *job,
                                         struct wait *wait, __u64 since)
{
    struct capture *capture = c->capture;
    struct piece *piece = piece_at(capture, 0);

    capture_begin(capture, PAYLOAD_WAIT);
    wait->pid = visible_id(job, c->task->group_leader);
    wait->tid = visible_id(job, c->task);
    __builtin_memcpy(piece + 1, wait, sizeof(*wait));
    piece_add(capture, piece, PIECE_WAIT, since, sizeof(*wait));

    piece = piece_at(capture, sizeof(*piece) + sizeof(*wait));
    long size = bpf_get_task_stack(c->task, piece + 1, WAIT_KERNEL_FRAMES * sizeof(__u64), 0);
    if (size > 0)
        piece_add(capture, piece, PIECE_KERNEL_CHAIN, 0, size);
}
