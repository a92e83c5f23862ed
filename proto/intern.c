#include "proto/intern.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define INITIAL_SIZE 64

static uint32_t word_at(const void *record, size_t offset)
{
    uint32_t word;
    memcpy(&word, (const uint8_t *)record + offset, sizeof word);
    return word;
}

static uint32_t hash_record(const void *record, size_t size)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < size; i += 4) {
        hash = (hash ^ word_at(record, i)) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return (uint32_t)hash;
}

/* Records are a few words long, where this beats a call to memcmp(). */
static bool same_record(const void *a, const void *b, size_t size)
{
    for (size_t i = 0; i < size; i += 4)
        if (word_at(a, i) != word_at(b, i))
            return false;
    return true;
}

static void double_slots(struct intern *table)
{
    g_autofree struct intern_slot *old = table->slots;
    size_t old_count = (size_t)table->slot_mask + 1;

    table->slots = g_new0(struct intern_slot, old_count * 2);
    table->slot_mask = table->slot_mask * 2 + 1;
    for (size_t i = 0; i < old_count; i++) {
        uint32_t at = old[i].hash;
        while (old[i].id && table->slots[at & table->slot_mask].id)
            at++;
        if (old[i].id)
            table->slots[at & table->slot_mask] = old[i];
    }
}

void intern_init(struct intern *table, size_t record_size)
{
    *table = (struct intern){
        .records = g_malloc0_n(INITIAL_SIZE, record_size),
        .slots = g_new0(struct intern_slot, INITIAL_SIZE),
        .record_size = record_size,
        .count = 1,
        .capacity = INITIAL_SIZE,
        .slot_mask = INITIAL_SIZE - 1,
    };
}

void intern_clear(struct intern *table)
{
    g_free(table->records);
    g_free(table->slots);
}

uint32_t intern_append(struct intern *table, const void *record)
{
    if (table->count == table->capacity) {
        g_assert(table->capacity <= UINT32_MAX / 2);
        table->capacity *= 2;
        table->records = g_realloc_n(table->records, table->capacity, table->record_size);
    }
    memcpy(table->records + (size_t)table->count * table->record_size, record, table->record_size);
    return table->count++;
}

uint32_t intern_add(struct intern *table, const void *record)
{
    size_t size = table->record_size;
    if (same_record(record, table->records, size))
        return 0;

    uint32_t hash = hash_record(record, size), at = hash;
    for (struct intern_slot slot; (slot = table->slots[at & table->slot_mask]).id; at++)
        if (slot.hash == hash && same_record(record, intern_get(table, slot.id), size))
            return slot.id;

    uint32_t id = intern_append(table, record);
    table->slots[at & table->slot_mask] = (struct intern_slot){id, hash};
    if (++table->slots_used > table->slot_mask / 4 * 3)
        double_slots(table);
    return id;
}
