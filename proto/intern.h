/*
 * A set of fixed-size records, numbered in order of arrival. It costs the records themselves plus
 * about 20 bytes each, far less than a GHashTable of allocated keys. Record 0 is all zeroes.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* With its hash, so that neither a collision nor growing has to look at a record. */
struct intern_slot {
    uint32_t id, hash; /* an id of 0 is a free slot */
};

struct intern {
    uint8_t *records;
    struct intern_slot *slots;
    size_t record_size;
    uint32_t count, capacity;
    uint32_t slots_used, slot_mask;
};

/* `record_size` is a multiple of 4. Records compare as bytes, so any padding must be zero. */
void intern_init(struct intern *table, size_t record_size);
void intern_clear(struct intern *table);

uint32_t intern_add(struct intern *table, const void *record);
/* Adds a record that the caller has its own way to find. intern_add() will not see it. */
uint32_t intern_append(struct intern *table, const void *record);

/* Valid until the next record is added. */
static inline const void *intern_get(const struct intern *table, uint32_t id)
{
    return table->records + (size_t)id * table->record_size;
}
