/*
 * Only a sorted table of FDEs is kept in memory, which for .eh_frame usually comes ready-made from
 * .eh_frame_hdr. A profile touches a few percent of a large library's FDEs, so they stay on disk.
 */
#include "unwind/cfi/index.h"

#include <dwarf.h>
#include <stdlib.h>

#include "unwind/bisect.h"
#include "unwind/cfi/debug_frame.h"
#include "unwind/dso_private.h"

/* The layout of .eh_frame_hdr's table. */
struct index_row {
    int32_t function, position;
};

struct cfi_index {
    struct cfi_section section;
    uint64_t function_base, position_base;
    struct index_row *rows;
    size_t count;
};

static void index_free(void *state)
{
    struct cfi_index *index = state;
    cfi_section_clear(&index->section);
    g_free(index->rows);
    g_free(index);
}

static int by_function(const void *first, const void *second)
{
    const struct index_row *a = first, *b = second;
    return (a->function > b->function) - (a->function < b->function);
}

static void index_by_scanning(struct cfi_index *index)
{
    struct cfi_section *section = &index->section;
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct index_row));
    index->position_base = section->extent.start;
    struct fde fde;
    for (uint64_t next = section->extent.start;;) {
        uint64_t position = next;
        int found = cfi_section_next(section, &next, &fde);
        if (found < 0)
            break;
        /* A linker leaves the FDEs of discarded functions in .debug_frame, at address 0 or -1. */
        if (!found || !fde.function.start || !fde.function.size ||
            !binary_code_at(section->binary, fde.function.start).size)
            continue;
        if (!rows->len)
            index->function_base = fde.function.start;
        int64_t function = fde.function.start - index->function_base;
        struct index_row row = {function, position - index->position_base};
        if (row.function == function)
            g_array_append_val(rows, row);
    }
    g_array_sort(rows, by_function);
    index->count = rows->len;
    index->rows = (struct index_row *)g_array_free(rows, FALSE);
}

/* Takes the table from .eh_frame_hdr if it has one. Returns the address of .eh_frame, or 0. */
static uint64_t read_header(struct binary *binary, struct cfi_index *index)
{
    struct extent header = binary_segment(binary, PT_GNU_EH_FRAME);
    uint8_t bytes[20] = {0};
    size_t size = binary_read(binary, header.start, bytes, MIN(sizeof(bytes), header.size));
    struct cursor cursor = cursor_over(bytes, size);
    cursor_take(&cursor, 4); /* the version, and the encodings of the three things that follow */
    uint64_t eh_frame =
        cursor_encoded(&cursor, bytes[1], binary->arch->word_size, header.start + 4);
    if (cursor.failed || bytes[0] != 1)
        return 0;

    uint64_t count = cursor_encoded(&cursor, bytes[2], binary->arch->word_size, 0);
    if (!cursor.failed && bytes[3] == (DW_EH_PE_datarel | DW_EH_PE_sdata4) && count <= UINT32_MAX) {
        struct extent table = {header.start + size - cursor.left, count * sizeof(*index->rows)};
        index->rows = binary_read_extent(binary, table);
        index->count = index->rows ? count : 0;
        index->function_base = index->position_base = header.start;
    }
    return eh_frame;
}

static void *eh_frame_load(struct binary *binary, size_t *bytes)
{
    struct cfi_index *index = g_new0(struct cfi_index, 1);
    uint64_t start = read_header(binary, index);
    struct extent extent = binary_section(binary, ".eh_frame");
    if (start && start != extent.start)
        extent = binary_rest_of_segment(binary, start);
    cfi_section_init(&index->section, binary, false, extent, NULL);
    if (!index->rows && (index->section.bytes = binary_read_extent(binary, extent))) {
        index_by_scanning(index);
        g_clear_pointer(&index->section.bytes, g_free);
    }
    *bytes += sizeof(*index) + index->count * sizeof(*index->rows);
    return index;
}

static void *debug_frame_load(struct binary *binary, size_t *bytes)
{
    size_t size;
    uint8_t *contents = debug_frame_read(binary->dso, &size);
    if (!contents)
        return NULL;
    struct cfi_index *index = g_new0(struct cfi_index, 1);
    cfi_section_init(&index->section, binary, true, (struct extent){0, size}, contents);
    index_by_scanning(index);
    *bytes += sizeof(*index) + index->count * sizeof(*index->rows) + size;
    return index;
}

const struct binary_part eh_frame_part = {eh_frame_load, index_free};
const struct binary_part debug_frame_part = {debug_frame_load, index_free};

static uint64_t row_function(const struct cfi_index *index, size_t row)
{
    return index->function_base + index->rows[row].function;
}

static size_t rows_up_to(const struct cfi_index *index, uint64_t address)
{
    return COUNT_LEADING(i, index->count, row_function(index, i) <= address);
}

static bool read_row(struct cfi_index *index, size_t row, struct fde *fde)
{
    uint64_t position = index->position_base + index->rows[row].position;
    return cfi_section_next(&index->section, &position, fde) > 0;
}

bool cfi_find_fde(struct binary *binary, const struct binary_part *part, uint64_t address,
                  struct fde *fde)
{
    struct cfi_index *index = binary_part(binary, part);
    size_t rows = index ? rows_up_to(index, address) : 0;
    if (!rows || !read_row(index, rows - 1, fde))
        return false;
    /* An empty function has the same start as the next one, and may be sorted after it. */
    if (!fde->function.size && rows > 1 && !read_row(index, rows - 2, fde))
        return false;
    return extent_holds(fde->function, address);
}

bool cfi_function_at(struct binary *binary, uint64_t address, struct extent *function)
{
    struct fde fde;
    if (!cfi_find_fde(binary, &eh_frame_part, address, &fde) &&
        !cfi_find_fde(binary, &debug_frame_part, address, &fde))
        return false;
    *function = fde.function;
    return true;
}

bool cfi_hot_part(struct binary *binary, uint64_t address, uint64_t *start)
{
    struct cfi_index *index = binary_part(binary, &eh_frame_part);
    struct rule rule;
    if (!eh_frame_rule(binary, (struct code_site){.address = address}, &rule) ||
        (rule.cfa.base == binary->arch->sp && rule.cfa.offset <= binary->arch->word_size))
        return false;
    /* The compiler writes the two FDEs one after the other, and linkers keep them so. */
    int32_t own = index->rows[rows_up_to(index, address) - 1].position, best = INT32_MIN;
    for (size_t row = 0; row < index->count; row++) {
        if (index->rows[row].position < own && index->rows[row].position > best) {
            best = index->rows[row].position;
            *start = row_function(index, row);
        }
    }
    return best != INT32_MIN;
}

struct extent cfi_gap_at(struct binary *binary, uint64_t address)
{
    struct extent code = binary_code_at(binary, address);
    uint64_t start = code.start, end = code.start + code.size;
    const struct binary_part *parts[] = {&eh_frame_part, &debug_frame_part};
    for (size_t i = 0; i < G_N_ELEMENTS(parts) && code.size; i++) {
        struct cfi_index *index = binary_part(binary, parts[i]);
        if (!index)
            continue;
        size_t rows = rows_up_to(index, address);
        struct fde fde;
        if (rows && read_row(index, rows - 1, &fde))
            start = MAX(start, MIN(address, fde.function.start + fde.function.size));
        if (rows < index->count)
            end = MIN(end, row_function(index, rows));
    }
    return (struct extent){start, end - start};
}
