/*
 * A sample finds its stack by a 128-bit fingerprint, and never looks at the stored frames: reading
 * those back from memory would cost more than unwinding did. The fingerprint is seeded at random,
 * so a program cannot aim for a collision.
 */
#include "daemon/counts.h"

#include <obstack.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/code.h"

#define SEGMENT_FRAMES 16
#define FIRST_SLOTS 256
#define CHUNK_BYTES (32 << 10)
#define obstack_chunk_alloc g_malloc
#define obstack_chunk_free g_free

struct fingerprint {
    uint64_t half[2];
};

struct slot {
    struct fingerprint print;
    struct counted_stack *stack; /* NULL if the slot is free */
};

struct counts {
    struct fingerprint seed;
    struct slot *slots; /* a power of two of them, at most half in use */
    size_t slot_count;
    struct obstack memory; /* of stacks and segments */
    GPtrArray *stacks;
    GHashTable *segments;
    size_t segment_frames;
    GHashTable *codes; /* that we hold a reference to */
};

static uint64_t scramble(uint64_t value, uint64_t odd)
{
    value *= odd;
    return value ^ value >> 29;
}

/* Every step can be undone, so none loses anything, and the halves feed each other. */
static void absorb(struct fingerprint *print, uint64_t first, uint64_t second)
{
    uint64_t a = scramble(print->half[0] ^ first, UINT64_C(0x9e3779b97f4a7c15));
    uint64_t b = scramble(print->half[1] ^ second, UINT64_C(0xd6e8feb86659fd93));
    *print = (struct fingerprint){{a + b, ((a + b) << 32 | (a + b) >> 32) ^ b}};
}

static void absorb_run(struct fingerprint *print, struct frame_run run)
{
    for (size_t i = 0; i < run.length; i++)
        absorb(print, run.frames[i].address, (uintptr_t)run.frames[i].owner);
}

static struct fingerprint fingerprint_of(const struct counts *counts,
                                         const struct counted_stack *stack,
                                         struct frame_run callers, struct frame_run kernel)
{
    struct fingerprint print = counts->seed;
    uint64_t thread[2];
    memcpy(thread, stack->thread, sizeof thread);
    absorb(&print, thread[0], thread[1]);
    absorb(&print, (uintptr_t)stack->identity, stack->jit_time_ns);
    absorb_run(&print, (struct frame_run){&stack->leaf, 1});
    absorb_run(&print, callers);
    absorb_run(&print, kernel);
    absorb(&print, (uint64_t)callers.length << 32 | kernel.length,
           stack->verdict << 16 | stack->kind << 8 | stack->has_leaf);
    return print;
}

static struct slot *find_slot(const struct counts *counts, struct fingerprint print)
{
    for (size_t i = print.half[0];; i++) {
        struct slot *slot = &counts->slots[i & (counts->slot_count - 1)];
        if (!slot->stack || memcmp(&slot->print, &print, sizeof print) == 0)
            return slot;
    }
}

static void grow(struct counts *counts)
{
    g_autofree struct slot *old = counts->slots;
    size_t old_count = counts->slot_count;
    counts->slot_count = MAX(2 * old_count, FIRST_SLOTS);
    counts->slots = g_new0(struct slot, counts->slot_count);
    for (size_t i = 0; i < old_count; i++)
        if (old[i].stack)
            *find_slot(counts, old[i].print) = old[i];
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
        same = a->frames[i].address == b->frames[i].address &&
               a->frames[i].owner == b->frames[i].owner;
    return same;
}

static void release_stack(void *stack)
{
    identity_unref(((struct counted_stack *)stack)->identity);
}

struct counts *counts_new(void)
{
    struct counts *counts = g_new(struct counts, 1);
    *counts = (struct counts){
        .stacks = g_ptr_array_new_with_free_func(release_stack),
        .segments = g_hash_table_new(hash_segment, same_segment),
        .codes = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)code_unref, NULL),
    };
    obstack_begin(&counts->memory, CHUNK_BYTES);
    arc4random_buf(&counts->seed, sizeof counts->seed);
    grow(counts);
    return counts;
}

void counts_free(struct counts *counts)
{
    if (!counts)
        return;
    g_ptr_array_unref(counts->stacks);
    g_hash_table_unref(counts->segments);
    g_hash_table_unref(counts->codes);
    obstack_free(&counts->memory, NULL);
    g_free(counts->slots);
    g_free(counts);
}

static void hold_owners(struct counts *counts, struct frame_run run)
{
    const void *last = NULL;
    for (size_t i = 0; i < run.length; i++) {
        const void *owner = run.frames[i].owner;
        if (owner != last && !g_hash_table_contains(counts->codes, owner))
            g_hash_table_add(counts->codes, code_ref((struct code *)owner));
        last = owner;
    }
}

static const struct segment *intern_segment(struct counts *counts, const struct segment *callers,
                                            struct frame_run run)
{
    struct fingerprint print = {{counts->seed.half[0], (uintptr_t)callers}};
    absorb_run(&print, run);
    struct segment wanted = {callers, run.frames, run.length, (uint32_t)print.half[0], 0, 0};
    const struct segment *known = g_hash_table_lookup(counts->segments, &wanted);
    if (known)
        return known;

    struct {
        struct segment segment;
        struct frame frames[];
    } *added = obstack_alloc(&counts->memory, sizeof *added + run.length * sizeof *run.frames);
    added->segment = wanted;
    added->segment.frames = memcpy(added->frames, run.frames, run.length * sizeof *run.frames);
    hold_owners(counts, run);
    g_hash_table_add(counts->segments, added);
    counts->segment_frames += run.length;
    return &added->segment;
}

/* Returns the innermost segment, or NULL if there are no frames. */
static const struct segment *intern(struct counts *counts, struct frame_run run)
{
    const struct segment *segment = NULL;
    while (run.length > 0) {
        size_t part = MIN(run.length, SEGMENT_FRAMES);
        run.length -= part;
        segment =
            intern_segment(counts, segment, (struct frame_run){run.frames + run.length, part});
    }
    return segment;
}

size_t counts_add(struct counts *counts, const struct counted_stack *stack,
                  struct frame_run callers, struct frame_run kernel)
{
    struct fingerprint print = fingerprint_of(counts, stack, callers, kernel);
    struct slot *slot = find_slot(counts, print);
    if (slot->stack) {
        slot->stack->samples += stack->samples;
        slot->stack->period += stack->period;
        return 0;
    }

    size_t frames_before = counts->segment_frames;
    struct counted_stack *added = obstack_copy(&counts->memory, stack, sizeof *stack);
    added->callers = intern(counts, callers);
    added->kernel = intern(counts, kernel);
    identity_ref(added->identity);
    hold_owners(counts, (struct frame_run){&added->leaf, 1});
    g_ptr_array_add(counts->stacks, added);
    *slot = (struct slot){print, added};
    if (2 * counts->stacks->len > counts->slot_count)
        grow(counts);
    return 1 + counts->segment_frames - frames_before;
}

size_t counts_segment_count(const struct counts *counts)
{
    return g_hash_table_size(counts->segments);
}

GPtrArray *counts_stacks(struct counts *counts)
{
    return counts->stacks;
}
