/*
 * A perf event's ring, read in place by one thread. Positions count bytes since the ring was
 * made. Records stay valid until their space is released.
 */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ring {
    int fd; /* readable once the watermark is passed */
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    size_t size;
    uint64_t position; /* of the next record to read */
    uint8_t *rejoined; /* the one unreleased record that may wrap around the end */
};

/* The size of the mapping that holds a ring of `size` bytes. */
size_t ring_mapping_size(size_t size);

/* `size` is a power of two. Takes `fd` if it succeeds. Returns 0 or a negative errno. */
int ring_map(struct ring *ring, int fd, size_t size);
/* Does nothing to a ring that is zeroed. */
void ring_unmap(struct ring *ring);

/* The position up to which the kernel has written. */
uint64_t ring_head(const struct ring *ring);

/* The bytes that the kernel may write. Any thread may ask. */
size_t ring_room(const struct ring *ring);

/* Returns the record at `position` and steps past it, or returns NULL at `head`. */
const struct perf_event_header *ring_next(struct ring *ring, uint64_t head);

/* Lets the kernel overwrite what stands before `position`. */
void ring_release(struct ring *ring, uint64_t position);
