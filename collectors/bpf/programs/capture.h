/*
 * The state of one stack's capture, and access to the memory that it comes from.
 *
 * The state lives in a per-CPU map rather than on the BPF stack. The verifier does not track what
 * is in a map, so its paths merge, and a program loads in a fraction of the time.
 *
 * A program that defines SWEEP may sleep, and captures a task other than the current one.
 */
#pragma once

#include <linux/errno.h>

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

struct mapping {
    __u64 start, end;
    bool has_file;
};

struct go_stack {
    __u64 low, high, saved_sp;
};

struct capture {
    __u64 sp, pc, thread_top;
    struct mapping mapping; /* the last one looked up */
    struct go_stack goroutine, go_system;

    struct range ranges[MAX_RANGES];
    __u32 range_count, next_range;
    __u64 budget; /* bytes that may still be read */

    __u32 used;       /* bytes of `pieces` */
    __u32 open_piece; /* the offset of the last piece, which contiguous memory extends */
    __u64 open_end;
    __u64 owner; /* the thread whose wait has been chosen, until it runs */
    __u32 sent;  /* bytes of earlier payloads */
    __u16 failed;
    __u16 busy;         /* SWEEP: the address space was being changed */
    __u32 unused, head; /* the head is sent with the pieces, which are aligned */
    __u8 pieces[PAYLOAD_FULL + sizeof(struct piece) + PAGE];
};

struct capturer {
    struct capture *capture;
    struct task_struct *task;
    void *context; /* the program's */
};

static long note_mapping(struct task_struct *task, struct vm_area_struct *vma, struct capturer *c)
{
    (void)task;
    c->capture->mapping = (struct mapping){vma->vm_start, vma->vm_end, vma->vm_file != NULL};
    return 0;
}

/* Never waits: it gives -EBUSY while the address space is being changed. */
static __always_inline long find_mapping(const struct capturer *c, __u64 address)
{
    return bpf_find_vma(c->task, address, note_mapping, (void *)c, 0);
}

#ifdef SWEEP
/* A target must not be able to hang the reader, with a held lock or a file that never answers. */
static __noinline bool user_read(const struct capturer *c, void *to, __u32 size, __u64 from)
{
    const struct mapping *mapping = &c->capture->mapping;
    long error = find_mapping(c, from);

    c->capture->busy |= error == -EBUSY;
    return !error && !mapping->has_file && from + size <= mapping->end &&
           bpf_copy_from_user_task(to, size, (const void *)from, c->task, 0) == 0;
}
#else
static __always_inline bool user_read(const struct capturer *c, void *to, __u32 size, __u64 from)
{
    (void)c;
    return bpf_probe_read_user(to, size, (const void *)from) == 0;
}
#endif

/* Zero if it cannot be read. What is plainly no pointer is not tried, since a fault is slow. */
static __always_inline __u64 user_word(const struct capturer *c, __u64 address)
{
    __u64 word = 0;

    if ((address - 64 * KILOBYTE) >> 48 == 0 && address % 8 == 0)
        user_read(c, &word, sizeof(word), address);
    return word;
}

/* Proves to the verifier a bound that holds anyway, in a way that the compiler cannot rearrange. */
static __always_inline __u64 bounded(__u64 value, const __u32 limit)
{
    asm("if %0 <= %1 goto +1; %0 = %1" : "+r"(value) : "r"((__u64)limit));
    return value;
}

static __always_inline bool within(__u64 address, __u64 start, __u64 size)
{
    return address - start < size;
}
