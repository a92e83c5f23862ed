#include "unwind/symbols/reader/units.h"

#include <glib.h>
#include <string.h>

#include "unwind/symbols/addresses.h"
#include "unwind/symbols/reader/dwarf_image.h"

#define NO_UNIT UINT64_MAX

struct search {
    const uint64_t *addresses;
    size_t count, unplaced;
    uint64_t *unit_of; /* the offset of each address's unit */
};

static void claim(struct search *search, uint64_t start, uint64_t end, uint64_t unit)
{
    if (is_discarded(start))
        return;
    for (size_t i = address_lower_bound(search->addresses, search->count, start);
         i < search->count && search->addresses[i] < end; i++) {
        if (search->unit_of[i] == NO_UNIT) {
            search->unit_of[i] = unit;
            search->unplaced--;
        }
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

static bool open_unit(Dwarf *dwarf, Dwarf_Off offset, Dwarf_Off *next, Dwarf_Die *unit)
{
    size_t header_size;

    return dwarf_nextcu(dwarf, offset, next, &header_size, NULL, NULL, NULL) == 0 &&
           dwarf_offdie(dwarf, offset + header_size, unit);
}

/* Clang and Go write no .debug_aranges. */
static void claim_unlisted_ranges(struct search *search, Dwarf *dwarf)
{
    Dwarf_Addr base, start, end;
    Dwarf_Die unit;

    for (Dwarf_Off offset = 0, next; search->unplaced > 0 && open_unit(dwarf, offset, &next, &unit);
         offset = next) {
        for (ptrdiff_t at = 0; (at = dwarf_ranges(&unit, at, &base, &start, &end)) > 0;)
            claim(search, start, end, offset);
    }
}

static int compare_by_unit(const void *left, const void *right, void *unit_of)
{
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    int order = address_compare((uint64_t *)unit_of + a, (uint64_t *)unit_of + b);

    return order ? order : (a > b) - (a < b);
}

void units_visit(Dwarf *dwarf, const uint64_t *addresses, size_t count, unit_fn *visit,
                 void *context)
{
    g_autofree uint64_t *unit_of = g_new(uint64_t, count);
    g_autofree size_t *order = g_new(size_t, count);
    struct search search = {addresses, count, count, unit_of};

    for (size_t i = 0; i < count; i++) {
        unit_of[i] = NO_UNIT;
        order[i] = i;
    }
    claim_listed_ranges(&search, dwarf);
    claim_unlisted_ranges(&search, dwarf);
    qsort_r(order, count, sizeof *order, compare_by_unit, unit_of);

    for (size_t first = 0, end = 0; first < count - search.unplaced; first = end) {
        uint64_t offset = unit_of[order[first]];
        Dwarf_Off next;
        Dwarf_Die unit;

        while (end < count && unit_of[order[end]] == offset)
            end++;
        if (open_unit(dwarf, offset, &next, &unit))
            visit(&unit, order + first, end - first, context);
    }
}
