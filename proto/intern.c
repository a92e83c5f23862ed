#include "proto/intern.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define INITIAL_SLOTS 64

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

static uint32_t capacity(const struct intern *table)
{
    return (table->slot_mask + 1) / 4 * 3;
}

static void resize(struct intern *table, uint32_t slots)
{
    table->slot_mask = slots - 1;
    table->records = g_realloc_n(table->records, capacity(table), table->record_size);
    g_free(table->slots);
    table->slots = g_new0(uint32_t, slots);
    for (uint32_t id = 1; id < table->count; id++) {
        uint32_t slot = hash_record(intern_get(table, id), table->record_size);
        while (table->slots[slot & table->slot_mask])
            slot++;
        table->slots[slot & table->slot_mask] = id;
    }
}

void intern_init(struct intern *table, size_t record_size)
{
    *table = (struct intern){.record_size = record_size, .count = 1};
    resize(table, INITIAL_SLOTS);
    memset(table->records, 0, record_size);
}

void intern_clear(struct intern *table)
{
    g_free(table->records);
    g_free(table->slots);
}

uint32_t intern_add(struct intern *table, const void *record)
{
    size_t size = table->record_size;
    if (same_record(record, table->records, size))
        return 0;

    uint32_t slot = hash_record(record, size);
    for (uint32_t id; (id = table->slots[slot & table->slot_mask]); slot++)
        if (same_record(record, intern_get(table, id), size))
            return id;

    uint32_t id = table->count++;
    memcpy(table->records + (size_t)id * size, record, size);
    table->slots[slot & table->slot_mask] = id;
    if (table->count == capacity(table))
        resize(table, (table->slot_mask + 1) * 2);
    return id;
}
