/*
 * One binary's rules by key. One thread at a time adds, and any number read without a lock.
 * Nothing is changed or freed before the table is, and equal rules are stored once.
 */
#pragma once

#include <glib.h>
#include <stdatomic.h>

#include "unwind/rule.h"

#define RULE_KEY_BITS 48 /* the rest of a key is ignored */

struct rule_slot {
    /*
     * 0 while free; stored last, which publishes `value`. Above the key it has the rule's
     * `return_offset`, so that the next frame's look-up need not wait for the rule to be loaded.
     */
    _Atomic uint64_t key;
    const void *value;
};

struct rule_slots {
    struct rule_slots *outgrown; /* may still have readers */
    unsigned shift;
    size_t mask;
    struct rule_slot slot[];
};

struct rule_table {
    struct rule_slots *_Atomic slots;
    GHashTable *distinct;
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

static inline size_t rule_slots_home(const struct rule_slots *slots, uint64_t key)
{
    return key * (UINT64_C(0x9e3779b97f4b) << (64 - RULE_KEY_BITS)) >> slots->shift;
}

static inline const struct rule_slots *rule_table_slots(const struct rule_table *table)
{
    return atomic_load_explicit(&table->slots, memory_order_acquire);
}

static inline const void *rule_slots_find(const struct rule_slots *slots, uint64_t key,
                                          size_t *return_offset)
{
    for (size_t i = rule_slots_home(slots, key);; i = (i + 1) & slots->mask) {
        uint64_t found = atomic_load_explicit(&slots->slot[i].key, memory_order_acquire);
        *return_offset = found >> RULE_KEY_BITS;
        if (G_UNLIKELY(!found))
            return NULL;
        if (G_LIKELY(!((found ^ key) << (64 - RULE_KEY_BITS))))
            return slots->slot[i].value;
    }
}

static inline const void *rule_table_find(const struct rule_table *table, uint64_t key)
{
    size_t unused;
    return rule_slots_find(rule_table_slots(table), key, &unused);
}
