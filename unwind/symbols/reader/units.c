#include "unwind/symbols/reader/units.h"

#include <glib.h>
#include <string.h>

#include "unwind/symbols/addresses.h"
#include "unwind/symbols/reader/dwarf_image.h"

struct range {
    uint64_t start, end;
    Dwarf_Off unit;
};

struct unit {
    Dwarf_Off offset;
    Dwarf_Die die;
    bool has_own_ranges; /* they have been added */
};

struct units {
    Dwarf *dwarf;
    GArray *ranges;
    GArray *opened; /* the first units of the file; the rest have not been needed yet */
    Dwarf_Off next_offset;
    bool at_end;
};

struct search {
    const uint64_t *addresses;
    size_t count, unplaced;
    bool *placed;
    GHashTable *claims; /* from a unit's offset to the indexes of its addresses */
    guint ranges_seen;
};

static void claim(struct search *search, uint64_t start, uint64_t end, uint64_t unit)
{
    for (uint64_t i = address_lower_bound(search->addresses, search->count, start);
         i < search->count && search->addresses[i] < end; i++) {
        if (search->placed[i])
            continue;
        GArray *indexes = g_hash_table_lookup(search->claims, GSIZE_TO_POINTER(unit));
        if (!indexes) {
            indexes = g_array_new(false, false, sizeof i);
            g_hash_table_insert(search->claims, GSIZE_TO_POINTER(unit), indexes);
        }
        g_array_append_val(indexes, i);
        search->placed[i] = true;
        search->unplaced--;
    }
}

static void claim_new_ranges(struct search *search, const GArray *ranges)
{
    for (; search->ranges_seen < ranges->len; search->ranges_seen++) {
        const struct range *range = &g_array_index(ranges, struct range, search->ranges_seen);
        claim(search, range->start, range->end, range->unit);
    }
}

static void add_range(struct units *units, uint64_t start, uint64_t end, Dwarf_Off unit)
{
    if (!is_discarded(start))
        g_array_append_vals(units->ranges, &(struct range){start, end, unit}, 1);
}

static uint64_t read_word(const uint8_t *bytes, size_t size)
{
    uint64_t word = 0;

    memcpy(&word, bytes, size);
    return word;
}

/* dwarf_getaranges() reads the header of every unit, which would inflate all of .debug_info. */
static void add_listed_ranges(struct units *units)
{
    struct __attribute__((packed)) {
        uint32_t length;
        uint16_t version;
        uint32_t unit;
        uint8_t address_size, segment_size;
        uint32_t padding;
    } header;
    size_t size;
    const uint8_t *bytes = dwarf_image_section(units->dwarf, ".debug_aranges", &size);

    for (size_t at = 0; size - at >= sizeof header;) {
        memcpy(&header, bytes + at, sizeof header);
        size_t word = header.address_size;
        if (header.length > size - at - sizeof header.length || (word != 4 && word != 8))
            return;
        size_t end = at + sizeof header.length + header.length;
        for (at += sizeof header; at + 2 * word <= end; at += 2 * word) {
            uint64_t start = read_word(bytes + at, word);
            add_range(units, start, start + read_word(bytes + at + word, word), header.unit);
        }
        at = end;
    }
}

struct units *units_new(Dwarf *dwarf)
{
    struct units *units = g_new0(struct units, 1);

    units->dwarf = dwarf;
    units->ranges = g_array_new(false, false, sizeof(struct range));
    units->opened = g_array_new(false, false, sizeof(struct unit));
    add_listed_ranges(units);
    return units;
}

static bool open_next_unit(struct units *units)
{
    struct unit unit = {.offset = units->next_offset};
    size_t header_size;
    Dwarf_Off next;

    if (units->at_end ||
        dwarf_nextcu(units->dwarf, unit.offset, &next, &header_size, NULL, NULL, NULL) != 0 ||
        !dwarf_offdie(units->dwarf, unit.offset + header_size, &unit.die)) {
        units->at_end = true;
        return false;
    }
    units->next_offset = next;
    g_array_append_val(units->opened, unit);
    return true;
}

/* Clang and Go write no .debug_aranges. */
static void add_own_ranges(struct units *units, struct unit *unit)
{
    Dwarf_Addr base, start, end;

    for (ptrdiff_t at = 0; (at = dwarf_ranges(&unit->die, at, &base, &start, &end)) > 0;)
        add_range(units, start, end, unit->offset);
    unit->has_own_ranges = true;
}

void units_visit(struct units *units, const uint64_t *addresses, size_t count, unit_fn *visit,
                 void *context)
{
    g_autofree bool *placed = g_new0(bool, count);
    g_autoptr(GHashTable) claims =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    struct search search = {addresses, count, count, placed, claims, 0};

    claim_new_ranges(&search, units->ranges);
    for (guint i = 0; (search.unplaced > 0 || g_hash_table_size(claims) > 0) &&
                      (i < units->opened->len || open_next_unit(units));
         i++) {
        struct unit *unit = &g_array_index(units->opened, struct unit, i);
        if (search.unplaced > 0 && !unit->has_own_ranges) {
            add_own_ranges(units, unit);
            claim_new_ranges(&search, units->ranges);
        }

        GArray *indexes = g_hash_table_lookup(claims, GSIZE_TO_POINTER(unit->offset));
        if (indexes) {
            g_array_sort(indexes, address_compare);
            visit(&unit->die, (const void *)indexes->data, indexes->len, context);
            g_hash_table_remove(claims, GSIZE_TO_POINTER(unit->offset));
        }
    }
}
