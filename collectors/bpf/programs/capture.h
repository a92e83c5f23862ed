/*
 * The state of one stack's capture, and access to the memory that it comes from.
 *
 * The state lives in a per-CPU map rather than on the BPF stack. The verifier does not track what
 * is in a map, so its paths merge, and a program loads in a fraction of the time.
 *
 * A program that may sleep defines SLEEPABLE, and can then capture a task other than the current.
 */
#pragma once

#include "collectors/bpf/payload.h"
#include "collectors/bpf/programs/machine.h"

#define PAGE 4096ULL
#define KILOBYTE 1024ULL
#define MAX_RANGES 8
/* A payload is sent once it holds this much. A per-CPU value may take 32 KB in all. */
#define PAYLOAD_FULL (26 * KILOBYTE)

struct range {
    __u64 start, end;
    __u64 holes_until; /* a missing page from here on ends the range */
};

struct go_stack {
    __u64 low, high, saved_sp;
};

struct capture {
    __u64 sp, pc, thread_top;
    struct range mapping; /* the last one looked up */
    struct go_stack goroutine, go_system;

    struct range ranges[MAX_RANGES];
    __u32 range_count, next_range;
    __u64 budget; /* bytes that may still be read */

    __u32 used;       /* bytes of `pieces` */
    __u32 open_piece; /* the offset of the last piece, which contiguous memory extends */
    __u64 open_end;
    __u32 failed;
    __u32 head;
    __u8 pieces[PAYLOAD_FULL + sizeof(struct piece) + PAGE];
};

struct capturer {
    struct capture *capture;
    struct task_struct *task;
    void *context; /* the program's */
};

static __always_inline bool user_read(const struct capturer *c, void *to, __u32 size, __u64 from)
{
#ifdef SLEEPABLE
    return bpf_copy_from_user_task(to, size, (const void *)from, c->task, 0) == 0;
#else
    (void)c;
    return bpf_probe_read_user(to, size, (const void *)from) == 0;
#endif
}

/* Zero if it cannot be read. What is plainly no pointer is not tried, since a fault is slow. */
static __always_inline __u64 user_word(const struct capturer *c, __u64 address)
{
    __u64 word = 0;

    if ((address - 64 * KILOBYTE) >> 48 == 0 && address % 8 == 0)
        user_read(c, &word, sizeof(word), address);
    return word;
}

static __always_inline bool within(__u64 address, __u64 start, __u64 size)
{
    return address - start < size;
}
