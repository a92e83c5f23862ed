/*
 * The reading side of probe.h: gathers the raw payloads that precede a sample in its ring, and
 * completes that sample with them. One per ring, zeroed to begin with. Nothing is copied.
 *
 * A payload must stay where it is while extras_pending() holds, so the ring's tail may only move
 * past a record after which it does not. A reader can catch up with the kernel between a payload
 * and its sample: it then reads on later from where it was, with the tail held back.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "collectors/sample.h"

#define EXTRAS_MAX_PAYLOADS 64

struct extras {
    size_t count;
    struct {
        const uint8_t *bytes;
        size_t size;
    } payloads[EXTRAS_MAX_PAYLOADS];
};

/*
 * Takes the data of a PERF_SAMPLE_RAW record: the `size` bytes after its 32-bit size field.
 * Returns true if it begins a sample. Earlier payloads, whose sample was lost, are then let go,
 * and the tail must be moved up to this record.
 */
bool extras_add(struct extras *extras, const void *payload, size_t size);

static inline bool extras_pending(const struct extras *extras)
{
    return extras->count != 0;
}

/* Sets the abi, registers and regions of the sample that follows, and lets go of the payloads. */
void extras_apply(struct extras *extras, struct sample *sample);
