/* Copies a thread's registers and stack into payloads, and sends those on. */
#pragma once

#include "collectors/bpf/programs/plan.h"

/* The red zones and the code around pc are copied even when the stack has used up its share. */
#define SMALL_RANGE 256
#define MAX_STEPS 1024

#ifdef SWEEP
/* The sweep can be interrupted by the other programs, so it has a capture of its own. */
#define captures sweep_captures
#endif

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct capture));
    __uint(max_entries, 1);
} captures SEC(".maps");

#ifdef SWEEP
/* A program that sleeps may not write to perf's rings. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, SWEEP_BUFFER_SIZE);
    __uint(max_entries, 1);
} sweep_buffer SEC(".maps");

static __always_inline bool payload_write(const struct capturer *c, __u64 size)
{
    __u8 *buffer = only_element(&sweep_buffer);
    __u64 sent = bounded(c->capture->sent, SWEEP_BUFFER_SIZE - sizeof(c->capture->pieces));

    return buffer && bpf_probe_read_kernel(buffer + sent, size, c->capture->pieces) == 0;
}
#else
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
    __uint(max_entries, 1); /* the loader sets the number of CPUs */
} outputs SEC(".maps");

static __always_inline bool payload_write(const struct capturer *c, __u64 size)
{
    return bpf_perf_event_output(c->context, &outputs, BPF_F_CURRENT_CPU, &c->capture->head,
                                 sizeof(c->capture->head) + size) == 0;
}
#endif

static __always_inline void capture_begin(struct capture *capture, __u32 head)
{
    capture->range_count = capture->next_range = capture->used = capture->sent = 0;
    capture->failed = capture->busy = false;
    capture->open_end = 0;
    capture->head = head | PAYLOAD_FIRST;
}

/* After a failure nothing more is sent, so that the ring counts one lost record for the sample. */
static __noinline bool capture_send(const struct capturer *c)
{
    struct capture *capture = c->capture;
    __u64 used = capture->used;

    if (capture->failed || !payload_write(c, bounded(used, sizeof(capture->pieces))))
        capture->failed = true;
    capture->sent += used;
    capture->head &= ~PAYLOAD_FIRST;
    capture->used = 0;
    capture->open_end = 0;
    return !capture->failed;
}

static __always_inline bool capture_end(const struct capturer *c)
{
    c->capture->head |= PAYLOAD_LAST;
    return capture_send(c);
}

/* Room for a piece with up to a page of data. */
static __always_inline struct piece *piece_at(struct capture *capture, __u64 offset)
{
    return (struct piece *)&capture->pieces[bounded(offset, PAYLOAD_FULL)];
}

static __always_inline void piece_add(struct capture *capture, struct piece *piece, __u32 type,
                                      __u64 value, __u32 size)
{
    *piece = (struct piece){.value = value, .type = type, .size = size};
    capture->used += sizeof(*piece) + size;
}

/* Appends memory from within one page, to the last piece if that ends where this starts. */
static __always_inline bool copy_memory(const struct capturer *c, __u64 start, __u64 size)
{
    struct capture *capture = c->capture;

    if (capture->open_end != start) {
        capture->open_piece = capture->used;
        capture->open_end = start;
        piece_add(capture, piece_at(capture, capture->used), PIECE_MEMORY, start, 0);
    }
    __u8 *end = &capture->pieces[bounded(capture->used, sizeof(capture->pieces) - PAGE)];

    if (!user_read(c, end, bounded(size, PAGE), start))
        return false;
    piece_at(capture, capture->open_piece)->size += size;
    capture->used += size;
    capture->open_end = start + size;
    return true;
}

/* A read that meets a missing page gives nothing at all, so each step stays within one. */
static long copy_step(__u32 step, struct capturer *c)
{
    struct capture *capture = c->capture;
    struct range *range = &capture->ranges[capture->next_range % MAX_RANGES];
    __u64 start = range->start, end = (start | (PAGE - 1)) + 1;

    (void)step;
    if (capture->next_range >= capture->range_count)
        return 1;
    if (start >= range->end || (capture->budget < PAGE && range->end - start > SMALL_RANGE)) {
        capture->next_range++;
        return 0;
    }
    range->start = end = end < range->end ? end : range->end;
    capture->budget -= capture->budget < end - start ? capture->budget : end - start;
    if (!copy_memory(c, start, end - start) && start >= range->holes_until)
        capture->next_range++;
    return capture->used > PAYLOAD_FULL && !capture_send(c);
}

/*
 * Adds the user state of the task, if it has any. Inside exec the registers are those of the old
 * program until the new one's code has been mapped.
 */
static __always_inline void capture_user_state(struct capturer *c, __u32 max_stack_bytes)
{
    struct capture *capture = c->capture;
    struct piece *piece = piece_at(capture, capture->used);

    if ((c->task->flags & PF_KTHREAD) || !c->task->mm->end_code)
        return;
    __u64 *registers = (__u64 *)(piece + 1);
    bool is_32_bit = registers_read(c->task, registers);

    /* The kernel's workers within a process, such as io_uring's, have zeroes here. */
    if (!registers[REGISTER_PC])
        return;
    piece_add(capture, piece, PIECE_REGISTERS_64 - is_32_bit, REGISTER_MASK,
              REGISTER_COUNT * sizeof(__u64));
    capture->budget = max_stack_bytes;
    plan_capture(c, registers, is_32_bit);
    bpf_loop(MAX_STEPS, copy_step, c, 0);
}
