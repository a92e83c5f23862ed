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

static struct rule_slots *slots_new(struct rule_table *table, unsigned bits)
{
    size_t bytes = sizeof(struct rule_slots) + (sizeof(struct rule_slot) << bits);
    struct rule_slots *slots = g_malloc(bytes);
    /* Written before it is read, so that a fresh page faults once rather than twice. */
    explicit_bzero(slots, bytes);
    slots->shift = 64 - bits;
    slots->mask = ((size_t)1 << bits) - 1;
    table->bytes += bytes;
    return slots;
}

void rule_table_init(struct rule_table *table)
{
    table->distinct = g_hash_table_new_full(rule_hash, rule_equal, g_free, NULL);
    table->others = g_ptr_array_new_with_free_func(g_free);
    table->slots = slots_new(table, FIRST_BITS);
}

void rule_table_clear(struct rule_table *table)
{
    for (struct rule_slots *slots = table->slots, *next; slots; slots = next) {
        next = slots->outgrown;
        g_free(slots);
    }
    g_hash_table_destroy(table->distinct);
    g_ptr_array_unref(table->others);
}

static void slots_put(struct rule_slots *slots, uint64_t key, const void *value)
{
    size_t i = rule_slots_home(slots, key);
    while (slots->slot[i].key)
        i = (i + 1) & slots->mask;
    slots->slot[i].value = value;
    atomic_store_explicit(&slots->slot[i].key, key, memory_order_release);
}

static void grow(struct rule_table *table)
{
    struct rule_slots *old = table->slots;
    struct rule_slots *slots = slots_new(table, 64 - old->shift + 1);
    for (size_t i = 0; i <= old->mask; i++)
        if (old->slot[i].key)
            slots_put(slots, old->slot[i].key, old->slot[i].value);
    slots->outgrown = old;
    table->slots = slots;
}

static const void *put(struct rule_table *table, uint64_t key, const void *value,
                       uint64_t return_offset)
{
    key = (key & ((UINT64_C(1) << RULE_KEY_BITS) - 1)) | return_offset << RULE_KEY_BITS;
    /* A collision costs a mispredicted branch, so a table is kept sparse while that is cheap. */
    size_t mask = table->slots->mask;
    if (++table->count > mask / (mask < SPARSE_SLOTS ? 4 : 2))
        grow(table);
    slots_put(table->slots, key, value);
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
    return put(table, key, shared, shared->return_offset);
}

const void *rule_table_add_other(struct rule_table *table, uint64_t key, void *value, size_t size)
{
    g_ptr_array_add(table->others, value);
    table->bytes += size;
    return put(table, key, value, 0);
}
