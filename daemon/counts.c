#include "daemon/counts.h"

#include <string.h>

#include "daemon/code.h"

#define SEGMENT_FRAMES 16

struct counts {
    GHashTable *segments, *stacks;
    GHashTable *codes; /* that we hold a reference to */
};

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash << 32 | hash >> 32;
}

static uint64_t mix_frame(uint64_t hash, const struct frame *frame)
{
    return mix(hash, frame->address ^ (uint64_t)(uintptr_t)frame->owner << 16);
}

static bool same_frame(const struct frame *a, const struct frame *b)
{
    return a->address == b->address && a->owner == b->owner;
}

static guint hash_segment(const void *segment)
{
    return ((const struct segment *)segment)->hash;
}

static gboolean same_segment(const void *first, const void *second)
{
    const struct segment *a = first, *b = second;
    bool same = a->callers == b->callers && a->length == b->length;
    for (uint32_t i = 0; same && i < a->length; i++)
        same = same_frame(&a->frames[i], &b->frames[i]);
    return same;
}

static guint hash_stack(const void *key)
{
    const struct counted_stack *stack = key;
    uint64_t thread[2];
    memcpy(thread, stack->thread, sizeof thread);
    uint64_t hash = mix(mix((uintptr_t)stack->identity, thread[0]), thread[1]);
    hash = mix(mix(hash, (uintptr_t)stack->callers), (uintptr_t)stack->kernel);
    return mix_frame(mix(hash, stack->jit_time_ns), &stack->leaf);
}

static gboolean same_stack(const void *first, const void *second)
{
    const struct counted_stack *a = first, *b = second;
    return a->identity == b->identity && a->callers == b->callers && a->kernel == b->kernel &&
           same_frame(&a->leaf, &b->leaf) && a->has_leaf == b->has_leaf &&
           a->verdict == b->verdict && a->kind == b->kind && a->jit_time_ns == b->jit_time_ns &&
           memcmp(a->thread, b->thread, sizeof a->thread) == 0;
}

static void free_stack(void *stack)
{
    identity_unref(((struct counted_stack *)stack)->identity);
    g_free(stack);
}

struct counts *counts_new(void)
{
    struct counts *counts = g_new(struct counts, 1);
    *counts = (struct counts){
        .segments = g_hash_table_new_full(hash_segment, same_segment, g_free, NULL),
        .stacks = g_hash_table_new_full(hash_stack, same_stack, free_stack, NULL),
        .codes = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)code_unref, NULL),
    };
    return counts;
}

void counts_free(struct counts *counts)
{
    if (!counts)
        return;
    g_hash_table_unref(counts->segments);
    g_hash_table_unref(counts->stacks);
    g_hash_table_unref(counts->codes);
    g_free(counts);
}

static void hold_owners(struct counts *counts, const struct frame *frames, size_t length)
{
    const void *last = NULL;
    for (size_t i = 0; i < length; last = frames[i++].owner)
        if (frames[i].owner != last && !g_hash_table_contains(counts->codes, frames[i].owner))
            g_hash_table_add(counts->codes, code_ref((struct code *)frames[i].owner));
}

static const struct segment *intern_segment(struct counts *counts, const struct segment *callers,
                                            const struct frame *frames, uint32_t length)
{
    uint64_t hash = (uintptr_t)callers;
    for (uint32_t i = 0; i < length; i++)
        hash = mix_frame(hash, &frames[i]);
    struct segment wanted = {callers, frames, length, (uint32_t)hash, 0};
    const struct segment *known = g_hash_table_lookup(counts->segments, &wanted);
    if (known)
        return known;

    struct {
        struct segment segment;
        struct frame frames[];
    } *added = g_malloc(sizeof *added + length * sizeof *frames);
    added->segment = wanted;
    added->segment.frames = memcpy(added->frames, frames, length * sizeof *frames);
    hold_owners(counts, frames, length);
    g_hash_table_add(counts->segments, added);
    return &added->segment;
}

const struct segment *counts_intern(struct counts *counts, const struct frame *frames,
                                    size_t length)
{
    const struct segment *segment = NULL;
    while (length > 0) {
        uint32_t part = MIN(length, SEGMENT_FRAMES);
        length -= part;
        segment = intern_segment(counts, segment, frames + length, part);
    }
    return segment;
}

void counts_add(struct counts *counts, const struct counted_stack *stack)
{
    struct counted_stack *known = g_hash_table_lookup(counts->stacks, stack);
    if (known) {
        known->samples += stack->samples;
        known->period += stack->period;
        return;
    }
    identity_ref(stack->identity);
    hold_owners(counts, &stack->leaf, 1);
    g_hash_table_add(counts->stacks, g_memdup2(stack, sizeof *stack));
}

GHashTable *counts_segments(struct counts *counts)
{
    return counts->segments;
}

GHashTable *counts_stacks(struct counts *counts)
{
    return counts->stacks;
}
