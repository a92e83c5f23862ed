/*
 * What the BPF programs write into the rings. Shared by them and their reader.
 *
 * A sample is a run of payloads. A payload is a 32-bit head and then pieces, each a multiple of
 * 8 bytes. perf puts 32 bits of its own before the head, so that every piece is aligned.
 */
#pragma once

#include <linux/types.h>

#define PAYLOAD_FIRST 1U /* in the head: the payload begins a sample */

enum piece_type {
    PIECE_MEMORY,       /* `value` is its address; the first is at sp; empty for a missing page */
    PIECE_REGISTERS_32, /* `value` is their mask, by perf's numbers */
    PIECE_REGISTERS_64,
};

struct piece {
    __u64 value;
    __u32 type;
    __u32 size; /* of the data that follows */
};
