#include "collectors/ring.h"

#include <errno.h>
#include <glib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

size_t ring_mapping_size(size_t size)
{
    return (size_t)getpagesize() + size;
}

int ring_map(struct ring *ring, int fd, size_t size)
{
    uint8_t *base = mmap(NULL, ring_mapping_size(size), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return -errno;
    *ring = (struct ring){
        .fd = fd, .control = (void *)base, .data = base + getpagesize(), .size = size};
    return 0;
}

void ring_unmap(struct ring *ring)
{
    if (!ring->control)
        return;
    munmap(ring->control, ring_mapping_size(ring->size));
    close(ring->fd);
    g_free(ring->rejoined);
    *ring = (struct ring){0};
}

uint64_t ring_head(const struct ring *ring)
{
    /* Pairs with the kernel's barrier between writing a record and moving the head. */
    return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

/* A 32-bit kernel counts positions in 32 bits, and no ring is anywhere near that large. */
static uint32_t distance(uint64_t from, uint64_t to)
{
    return (uint32_t)(to - from);
}

size_t ring_room(const struct ring *ring)
{
    uint64_t tail = __atomic_load_n(&ring->control->data_tail, __ATOMIC_ACQUIRE);
    return ring->size - MIN(distance(tail, ring_head(ring)), ring->size);
}

const struct perf_event_header *ring_next(struct ring *ring, uint64_t head)
{
    if (distance(ring->position, head) == 0)
        return NULL;

    size_t offset = ring->position & (ring->size - 1);
    const struct perf_event_header *record = (const void *)(ring->data + offset);
    size_t before_end = ring->size - offset;
    ring->position += record->size;
    if (record->size <= before_end)
        return record;

    if (!ring->rejoined)
        ring->rejoined = g_malloc(UINT16_MAX);
    memcpy(ring->rejoined, record, before_end);
    memcpy(ring->rejoined + before_end, ring->data, record->size - before_end);
    return (const void *)ring->rejoined;
}

void ring_release(struct ring *ring, uint64_t position)
{
    __atomic_store_n(&ring->control->data_tail, position, __ATOMIC_RELEASE);
}
