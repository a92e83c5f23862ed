/* Decides which ranges of a thread's memory its stack walk can need. */
#pragma once

#include "collectors/bpf/programs/go.h"

#define RED_ZONE 128
#define CODE_BEHIND 64
/* V8's interpreter runs for some 110 bytes before it makes its frame. */
#define CODE_AHEAD 128
/* The kernel keeps at least this much below the main stack free of other mappings. */
#define MAIN_STACK_GAP (128 * KILOBYTE * KILOBYTE)
/* What is taken of a stack whose top is unknown: as much as perf alone could copy. */
#define UNKNOWN_STACK (64 * KILOBYTE)
/* A larger mapping is an allocator's arena, in which a stack is followed by live data. */
#define LARGEST_STACK_MAPPING (16 * KILOBYTE * KILOBYTE)
#define GO_STALE_SP_MARGIN (32 * KILOBYTE)
/* The vector registers between a signal frame and the top of its stack can take 11 KB. */
#define SIGNAL_FRAME_SEARCH (16 * KILOBYTE)

static __always_inline void plan_range(struct capture *capture, __u64 start, __u64 end,
                                       __u64 holes_until)
{
    struct range *range = &capture->ranges[capture->range_count++ % MAX_RANGES];

    *range = (struct range){start & ~7ULL, (end + 7) & ~7ULL, holes_until};
}

/* A coroutine's stack, or a thread's that is too deep to reach its top anyway. */
static __always_inline void plan_unknown_stack(struct capturer *c, __u64 sp)
{
    struct capture *capture = c->capture;
    const struct mapping *mapping = &capture->mapping;
    const struct mm_struct *mm = c->task->mm;
    __u64 end = sp + UNKNOWN_STACK, holes_until = sp + PAGE;
    /* A look-up ends in an interrupt, to unlock; and the heap's end says nothing of a stack's. */
    long error = within(sp, mm->start_brk, mm->brk - mm->start_brk) ? -ENOENT : find_mapping(c, sp);

    if (error == -EBUSY)
        end = sp + capture->budget; /* seldom, so it may cost more */
    else if (!error && mapping->end <= end)
        end = holes_until = mapping->end;
    else if (!error && mapping->end - mapping->start <= LARGEST_STACK_MAPPING)
        end = mapping->end;
    /* Where stacks adjoin, the first hole is the unused end of the next one. */
    plan_range(capture, sp, end, holes_until);
}

/* The top of the stack that holds `sp`, or 0 if that is not one of the thread's own. */
static __noinline __u64 stack_top(const struct capturer *c, __u64 sp)
{
    const struct capture *capture = c->capture;
    const struct go_stack *goroutine = &capture->goroutine;
    __u64 main_top = c->task->mm->start_stack + 2 * sizeof(__u64);

    if (within(sp, goroutine->low, goroutine->high - goroutine->low))
        return goroutine->high;
    if (main_top - sp < MAIN_STACK_GAP)
        return main_top;
    return capture->thread_top - sp <= capture->budget ? capture->thread_top : 0;
}

/* A walk in Go crosses between the goroutine's stack and the system's, in either direction. */
static __always_inline void plan_other_go_stack(const struct capturer *c, __u64 sp)
{
    struct capture *capture = c->capture;
    const struct go_stack *goroutine = &capture->goroutine;
    __u64 size = goroutine->high - goroutine->low, top = goroutine->high;

    if (within(sp, goroutine->low, size)) {
        top = stack_top(c, capture->go_system.saved_sp);
        plan_range(capture, capture->go_system.saved_sp, top, top);
    } else if (size) {
        /* A region that starts at the saved sp tells the walk where that is. It can be stale. */
        __u64 saved = within(goroutine->saved_sp, goroutine->low, size) ? goroutine->saved_sp : top;

        plan_range(capture, saved, top, top);
        plan_range(capture, size > GO_STALE_SP_MARGIN ? top - GO_STALE_SP_MARGIN : goroutine->low,
                   saved, top);
    }
}

static long try_signal_frame(__u32 index, struct capturer *c)
{
    const struct signal_frame frame = SIGNAL_FRAME;
    __u64 base = c->task->sas_ss_sp, size = c->task->sas_ss_size;
    __u64 at = ((base + size) & -(__u64)frame.alignment) - frame.first_probe -
               (__u64)index * frame.alignment;

    /* The frame records the alternate stack itself: base, flags, size. */
    if (user_word(c, at) != base || user_word(c, at + 16) != size)
        return 0;
    c->capture->sp = user_word(c, at + frame.sp_offset);
    return 1;
}

/* Moves `sp` from a handler's alternate stack to the stack that the signal interrupted, or 0. */
static __always_inline void leave_signal_stack(struct capturer *c, bool is_32_bit)
{
    struct capture *capture = c->capture;
    __u64 top = c->task->sas_ss_sp + c->task->sas_ss_size;

    plan_range(capture, capture->sp, top, top);
    plan_range(capture, capture->sp - RED_ZONE, capture->sp, top);
    capture->sp = 0;
    if (!is_32_bit)
        bpf_loop(SIGNAL_FRAME_SEARCH / SIGNAL_FRAME.alignment, try_signal_frame, c, 0);
#ifdef SIGNAL_SP_32
    else
        user_read(c, &capture->sp, sizeof(__u32), (top & ~7ULL) - SIGNAL_SP_32);
#endif
}

static __always_inline void find_own_stacks(const struct capturer *c, const __u64 *registers)
{
    struct capture *capture = c->capture;
    const struct task_struct *task = c->task;
    __u64 pointer = thread_pointer(task);

    /*
     * C libraries put the thread pointer just above a thread's stack. A main thread's lies among
     * unrelated mappings, unless the process was forked from another thread.
     */
    capture->thread_top = task->pid != task->tgid || (task->flags & PF_FORKNOEXEC) ? pointer : 0;
    capture->goroutine = (struct go_stack){0};
#ifdef REGISTER_GO
    if (go_find_stacks(c, registers[REGISTER_GO]))
        return;
#endif
    (void)registers;
    go_find_stacks(c, user_word(c, pointer + GO_TLS_OFFSET));
}

static __always_inline void plan_capture(struct capturer *c, const __u64 *registers, bool is_32_bit)
{
    struct capture *capture = c->capture;

    capture->sp = registers[REGISTER_SP];
    capture->pc = registers[REGISTER_PC];
    if (within(capture->sp, c->task->sas_ss_sp, c->task->sas_ss_size))
        leave_signal_stack(c, is_32_bit);
    find_own_stacks(c, registers);

    __u64 top = stack_top(c, capture->sp);
    if (top)
        plan_range(capture, capture->sp, top, top);
    else if (capture->sp)
        plan_unknown_stack(c, capture->sp);
    plan_range(capture, capture->sp - RED_ZONE, capture->sp, capture->sp);
    plan_range(capture, capture->pc - CODE_BEHIND, capture->pc + CODE_AHEAD, capture->pc);
    plan_other_go_stack(c, capture->sp);
}
