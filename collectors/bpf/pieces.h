/* Turns the pieces of payload.h into a sample, which then points into them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "collectors/bpf/payload.h"
#include "collectors/sample.h"

#define PAYLOAD_HEAD_SIZE sizeof(uint32_t)

/* The kernel pads every payload to at least a head. */
static inline uint32_t payload_head(const void *payload)
{
    return *(const uint32_t *)payload;
}

/* Leaves the sample without user state. */
void pieces_begin(struct sample *sample);

/* Adds what the pieces hold. Returns their wait, if they have one. */
const struct wait *pieces_apply(const void *pieces, size_t size, struct sample *sample);
