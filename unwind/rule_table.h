/*
 * One binary's rules by key. One thread at a time adds, and any number read without a lock.
 * Nothing is changed or freed before the table is, and equal rules are stored once.
 */
#pragma once

#include <glib.h>
#include <stdatomic.h>

#include "unwind/rule.h"

#define RULE_KEY_BITS (64 - 2 * RULE_STRIDE_BITS) /* the rest of a key is ignored */
#define RULE_SLOTS_ALIGNMENT 64

struct rule_slot {
    /*
     * 0 while free; stored last, which publishes `value`. Above the key it has the rule's
     * `stride`, so that most steps never load the rule.
     */
    _Atomic uint64_t key;
    const void *value;
};

struct rule_slots {
    struct rule_slot *slot;
    unsigned shift; /* leaves as many bits of a hash as an index has */
};

struct rule_table {
    _Atomic uintptr_t slots; /* the array's address plus its shift, which saves a cache miss */
    GHashTable *distinct;
    GPtrArray *arrays; /* those that have been outgrown may still have readers */
    GPtrArray *others;
    _Atomic size_t count;
    size_t bytes;
};

void rule_table_init(struct rule_table *table);
void rule_table_clear(struct rule_table *table);

/* `key` is not 0 and not in the table. Returns the table's copy of the rule. */
const struct rule *rule_table_add(struct rule_table *table, uint64_t key, const struct rule *rule);

/* Likewise for something that is not a rule. Takes `value`. */
const void *rule_table_add_other(struct rule_table *table, uint64_t key, void *value, size_t size);

static inline size_t rule_slots_home(struct rule_slots slots, uint64_t key)
{
    return key * (UINT64_C(0x9e3779b97f) << (64 - RULE_KEY_BITS)) >> slots.shift;
}

static inline size_t rule_slots_mask(struct rule_slots slots)
{
    return UINT64_MAX >> slots.shift;
}

static inline struct rule_slots rule_table_slots(const struct rule_table *table)
{
    uintptr_t both = atomic_load_explicit(&table->slots, memory_order_acquire);
    unsigned shift = both % RULE_SLOTS_ALIGNMENT;
    return (struct rule_slots){(struct rule_slot *)(both - shift), shift};
}

static inline const void *rule_slots_find(struct rule_slots slots, uint64_t key, uint32_t *stride)
{
    for (size_t i = rule_slots_home(slots, key);; i = (i + 1) & rule_slots_mask(slots)) {
        uint64_t found = atomic_load_explicit(&slots.slot[i].key, memory_order_acquire);
        *stride = found >> RULE_KEY_BITS;
        if (G_UNLIKELY(!found))
            return NULL;
        if (G_LIKELY(!((found ^ key) << (64 - RULE_KEY_BITS))))
            return slots.slot[i].value;
    }
}

static inline const void *rule_table_find(const struct rule_table *table, uint64_t key)
{
    uint32_t unused;
    return rule_slots_find(rule_table_slots(table), key, &unused);
}
