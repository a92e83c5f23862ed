/*
 * What the BPF programs write for the daemon. Shared by them and their readers.
 *
 * A sample is a run of payloads. A payload is a 32-bit head and then pieces, each a multiple of
 * 8 bytes. perf puts 32 bits of its own before the head, so that every piece is aligned.
 */
#pragma once

#include <linux/types.h>

/* Bits of the head. */
#define PAYLOAD_FIRST 1U
#define PAYLOAD_LAST 2U
#define PAYLOAD_WAIT 4U /* the run is a whole sample; no record of perf's follows it */

/* A sweep leaves one thread's pieces, without heads, in a buffer of this size. */
#define SWEEP_BUFFER_SIZE (1088U << 10)

#define WAIT_KERNEL_FRAMES 127

enum piece_type {
    PIECE_MEMORY,       /* `value` is its address; the first is at sp; empty for a missing page */
    PIECE_REGISTERS_32, /* `value` is their mask, by perf's numbers */
    PIECE_REGISTERS_64,
    PIECE_KERNEL_CHAIN,
    PIECE_WAIT, /* a struct wait; `value` is when it began */
};

struct piece {
    __u64 value;
    __u32 type;
    __u32 size; /* of the data that follows */
};

/* A thread is off the CPU first because it is blocked, and then because it is in a queue. */
struct wait {
    __u32 pid, tid;
    __u64 blocked_ns, queued_ns;
    __u64 blocked_on_io;
};
