#include "unwind/symbols/reader/units.h"

#include <glib.h>
#include <string.h>

#include "unwind/symbols/addresses.h"
#include "unwind/symbols/reader/dwarf_image.h"

struct search {
    const uint64_t *addresses;
    size_t count, unplaced;
    bool *placed;
    GHashTable *units; /* from a unit's offset to the indexes of its addresses */
};

static void claim(struct search *search, uint64_t start, uint64_t end, uint64_t unit)
{
    if (is_discarded(start))
        return;
    for (uint64_t i = address_lower_bound(search->addresses, search->count, start);
         i < search->count && search->addresses[i] < end; i++) {
        if (search->placed[i])
            continue;
        GArray *indexes = g_hash_table_lookup(search->units, GSIZE_TO_POINTER(unit));
        if (!indexes) {
            indexes = g_array_new(false, false, sizeof i);
            g_hash_table_insert(search->units, GSIZE_TO_POINTER(unit), indexes);
        }
        g_array_append_val(indexes, i);
        search->placed[i] = true;
        search->unplaced--;
    }
}

static uint64_t read_word(const uint8_t *bytes, size_t size)
{
    uint64_t word = 0;

    memcpy(&word, bytes, size);
    return word;
}

/* dwarf_getaranges() reads the header of every unit, which would inflate all of .debug_info. */
static void claim_listed_ranges(struct search *search, Dwarf *dwarf)
{
    struct __attribute__((packed)) {
        uint32_t length;
        uint16_t version;
        uint32_t unit;
        uint8_t address_size, segment_size;
        uint32_t padding;
    } header;
    size_t size;
    const uint8_t *bytes = dwarf_image_section(dwarf, ".debug_aranges", &size);

    for (size_t at = 0; size - at >= sizeof header && search->unplaced > 0;) {
        memcpy(&header, bytes + at, sizeof header);
        size_t word = header.address_size;
        if (header.length > size - at - sizeof header.length || (word != 4 && word != 8))
            return;
        size_t end = at + sizeof header.length + header.length;
        for (at += sizeof header; at + 2 * word <= end; at += 2 * word) {
            uint64_t start = read_word(bytes + at, word);
            claim(search, start, start + read_word(bytes + at + word, word), header.unit);
        }
        at = end;
    }
}

/* Clang and Go write no .debug_aranges. */
static void claim_unlisted_ranges(struct search *search, Dwarf_Die *unit, uint64_t offset)
{
    Dwarf_Addr base, start, end;

    for (ptrdiff_t at = 0; (at = dwarf_ranges(unit, at, &base, &start, &end)) > 0;)
        claim(search, start, end, offset);
}

void units_visit(Dwarf *dwarf, const uint64_t *addresses, size_t count, unit_fn *visit,
                 void *context)
{
    g_autofree bool *placed = g_new0(bool, count);
    g_autoptr(GHashTable) units =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    struct search search = {addresses, count, count, placed, units};
    size_t header_size;
    Dwarf_Die unit;

    claim_listed_ranges(&search, dwarf);
    for (Dwarf_Off offset = 0, next;
         (search.unplaced > 0 || g_hash_table_size(units) > 0) &&
         dwarf_nextcu(dwarf, offset, &next, &header_size, NULL, NULL, NULL) == 0 &&
         dwarf_offdie(dwarf, offset + header_size, &unit);
         offset = next) {
        if (search.unplaced > 0)
            claim_unlisted_ranges(&search, &unit, offset);

        GArray *indexes = g_hash_table_lookup(units, GSIZE_TO_POINTER(offset));
        if (indexes) {
            g_array_sort(indexes, address_compare);
            visit(&unit, (const void *)indexes->data, indexes->len, context);
            g_hash_table_remove(units, GSIZE_TO_POINTER(offset));
        }
    }
}
