#include "unwind/rule_table.h"

#include <string.h>

#define FIRST_BITS 6
#define SPARSE_SLOTS 4096

static guint rule_hash(gconstpointer key)
{
    const struct rule *rule = key;
    guint hash = (guint)rule->cfa.offset * 31 + rule->changed;
    for (uint32_t left = rule->changed; left; left &= left - 1)
        hash = hash * 31 + (guint)rule->registers[__builtin_ctz(left)].offset;
    return hash;
}

static gboolean rule_equal(gconstpointer a, gconstpointer b)
{
    return !memcmp(a, b, sizeof(struct rule));
}

static void slots_put(struct rule_slots slots, uint64_t key, const void *value)
{
    size_t i = rule_slots_home(slots, key);
    while (slots.slot[i].key)
        i = (i + 1) & rule_slots_mask(slots);
    slots.slot[i].value = value;
    atomic_store_explicit(&slots.slot[i].key, key, memory_order_release);
}

static void resize(struct rule_table *table, unsigned shift)
{
    struct rule_slots old = rule_table_slots(table), slots = {.shift = shift};
    size_t bytes = (rule_slots_mask(slots) + 1) * sizeof(struct rule_slot);
    slots.slot = g_aligned_alloc(1, bytes, RULE_SLOTS_ALIGNMENT);
    /* Written before it is read, so that a fresh page faults once rather than twice. */
    explicit_bzero(slots.slot, bytes);
    for (size_t i = 0; old.slot && i <= rule_slots_mask(old); i++)
        if (old.slot[i].key)
            slots_put(slots, old.slot[i].key, old.slot[i].value);
    g_ptr_array_add(table->arrays, slots.slot);
    table->bytes += bytes;
    table->slots = (uintptr_t)slots.slot + shift;
}

void rule_table_init(struct rule_table *table)
{
    table->distinct = g_hash_table_new_full(rule_hash, rule_equal, g_free, NULL);
    table->arrays = g_ptr_array_new_with_free_func(g_aligned_free);
    table->others = g_ptr_array_new_with_free_func(g_free);
    resize(table, 64 - FIRST_BITS);
}

void rule_table_clear(struct rule_table *table)
{
    g_hash_table_destroy(table->distinct);
    g_ptr_array_unref(table->arrays);
    g_ptr_array_unref(table->others);
}

static const void *put(struct rule_table *table, uint64_t key, const void *value, uint64_t stride)
{
    key = (key & ((UINT64_C(1) << RULE_KEY_BITS) - 1)) | stride << RULE_KEY_BITS;
    /* A collision costs a mispredicted branch, so a table is kept sparse while that is cheap. */
    size_t mask = rule_slots_mask(rule_table_slots(table));
    if (++table->count > mask / (mask < SPARSE_SLOTS ? 4 : 2))
        resize(table, rule_table_slots(table).shift - 1);
    slots_put(rule_table_slots(table), key, value);
    return value;
}

const struct rule *rule_table_add(struct rule_table *table, uint64_t key, const struct rule *rule)
{
    struct rule *shared = g_hash_table_lookup(table->distinct, rule);
    if (!shared) {
        shared = g_memdup2(rule, sizeof(*rule));
        g_hash_table_add(table->distinct, shared);
        table->bytes += sizeof(*rule);
    }
    return put(table, key, shared, shared->stride);
}

const void *rule_table_add_other(struct rule_table *table, uint64_t key, void *value, size_t size)
{
    g_ptr_array_add(table->others, value);
    table->bytes += size;
    return put(table, key, value, 0);
}
