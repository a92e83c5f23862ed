#include "unwind/symbols/jit_log.h"

#include "unwind/symbols/addresses.h"

#define BLOCKS_KEPT (JIT_LOG_MAX_BLOCKS / 4 * 3)
/* Real blocks hardly overlap. This bounds the work on a log in which all do. */
#define MAX_OVERLAPS (64 << 20)

static int compare_by_start(const void *left, const void *right, void *blocks)
{
    return address_compare(&((struct jit_block *)blocks)[*(const uint32_t *)left].start,
                           &((struct jit_block *)blocks)[*(const uint32_t *)right].start);
}

/* A block is forgotten by taking its size away. Returns how many are left. */
static size_t forget_overwritten(struct jit_block *blocks, size_t count)
{
    g_autofree uint32_t *order = g_new(uint32_t, count);
    struct jit_block *current = NULL;
    size_t left = count;

    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_by_start, blocks);
    for (size_t i = 0; i < count; i++) {
        struct jit_block *next = &blocks[order[i]];
        if (current && next->start - current->start < current->size) {
            MIN(current, next)->size = 0;
            next = MAX(current, next);
            next->replaces_forgotten = true;
            left--;
        }
        current = next;
    }
    return left;
}

static void make_room(GArray *log)
{
    struct jit_block *blocks = (void *)log->data;
    size_t left = forget_overwritten(blocks, log->len), kept = 0;

    for (int even_sampled = 0; even_sampled < 2; even_sampled++) {
        for (size_t i = 0; i < log->len && left > BLOCKS_KEPT; i++) {
            if (blocks[i].size > 0 && (even_sampled || !blocks[i].sampled)) {
                blocks[i].size = 0;
                left--;
            }
        }
    }
    for (size_t i = 0; i < log->len; i++) {
        if (blocks[i].size > 0)
            blocks[kept++] = blocks[i];
    }
    g_array_set_size(log, kept);
}

void jit_log_add(GArray *log, const struct jit_block *block)
{
    if (block->size == 0)
        return;
    if (log->len >= JIT_LOG_MAX_BLOCKS)
        make_room(log);
    g_array_append_vals(log, block, 1);
}

/* Blocks are offered oldest first. */
static void offer(struct jit_block *block, const struct jit_sample *sample,
                  struct jit_candidates *candidates)
{
    bool before = block->made.latest_ns <= sample->taken.earliest_ns;
    bool after = block->made.earliest_ns > sample->taken.latest_ns;

    if (before || (candidates->count == 0 && !block->replaces_forgotten && !sample->inherited)) {
        /* Some runtimes report code a while after it first ran, and a JVM only when asked. */
        *candidates = (struct jit_candidates){block, block, 1};
    } else if (!after) {
        candidates->last = block;
        candidates->count = MAX(candidates->count, 1) + 1;
    }
}

static int compare_by_address(const void *left, const void *right, void *samples)
{
    return address_compare(&((struct jit_sample *)samples)[*(const uint32_t *)left].address,
                           &((struct jit_sample *)samples)[*(const uint32_t *)right].address);
}

void jit_log_find(GArray *log, const struct jit_sample *samples, size_t count,
                  struct jit_candidates *candidates)
{
    if (count == 0)
        return;

    g_autofree uint32_t *order = g_new(uint32_t, count);
    g_autofree uint64_t *addresses = g_new(uint64_t, count);
    size_t overlaps = 0;

    for (size_t i = 0; i < count; i++) {
        order[i] = i;
        candidates[i] = (struct jit_candidates){0};
    }
    qsort_r(order, count, sizeof *order, compare_by_address, (void *)samples);
    for (size_t i = 0; i < count; i++)
        addresses[i] = samples[order[i]].address;

    for (guint b = 0; b < log->len && overlaps < MAX_OVERLAPS; b++) {
        struct jit_block *block = &g_array_index(log, struct jit_block, b);
        for (size_t i = address_lower_bound(addresses, count, block->start);
             i < count && addresses[i] - block->start < block->size; i++, overlaps++)
            offer(block, &samples[order[i]], &candidates[order[i]]);
    }
    for (size_t i = 0; i < count; i++) {
        if (overlaps >= MAX_OVERLAPS)
            candidates[i] = (struct jit_candidates){0};
        if (candidates[i].last)
            candidates[i].last->sampled = true;
    }
}
