/*
 * One binary's rules by key. One thread at a time adds, and any number read without a lock.
 * Nothing is changed or freed before the table is, and equal rules are stored once.
 */
#pragma once

#include <glib.h>
#include <stdatomic.h>

#include "unwind/rule.h"

struct rule_slot {
    _Atomic uint64_t key; /* 0 while free; stored last, which publishes `value` */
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
    return key * UINT64_C(0x9e3779b97f4a7c15) >> slots->shift;
}

static inline const void *rule_table_find(const struct rule_table *table, uint64_t key)
{
    const struct rule_slots *slots = atomic_load_explicit(&table->slots, memory_order_acquire);
    for (size_t i = rule_slots_home(slots, key);; i = (i + 1) & slots->mask) {
        uint64_t found = atomic_load_explicit(&slots->slot[i].key, memory_order_acquire);
        if (G_LIKELY(found == key))
            return slots->slot[i].value;
        if (!found)
            return NULL;
    }
}
