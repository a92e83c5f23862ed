/*
 * libdw builds and sorts every row of a unit's table before it answers, which takes longer than
 * all else that the child does, and mixes the rows of discarded code in with the rest. Here the
 * program runs once past the sorted addresses and keeps nothing.
 */
#include "unwind/symbols/reader/lines.h"

#include <dwarf.h>
#include <glib.h>
#include <string.h>

#include "unwind/cursor.h"
#include "unwind/symbols/addresses.h"
#include "unwind/symbols/reader/dwarf_image.h"
#include "unwind/symbols/reader/units.h"

struct path_entry {
    const char *name;
    uint64_t directory;
    const char *path; /* once it has been asked for */
};

struct line_table {
    Dwarf *dwarf;
    const char *build_directory;
    unsigned version, offset_size, instruction_size, line_range, opcode_base;
    int line_base;
    const uint8_t *operand_counts;
    GArray *directories, *files;
    struct cursor program;
};

static const char *take_string(struct cursor *cursor)
{
    const char *text = (const char *)cursor->next;

    cursor_take(cursor, cursor->left ? strnlen(text, cursor->left) + 1 : 1);
    return cursor->failed ? "" : text;
}

static const char *string_in(Dwarf *dwarf, const char *section, uint64_t offset)
{
    size_t size = 0;
    const uint8_t *bytes = dwarf ? dwarf_image_section(dwarf, section, &size) : NULL;

    return offset < size ? (const char *)bytes + offset : NULL;
}

/* Reads a field of a DWARF 5 entry into whichever of `text` and `number` suits its form. */
static void read_field(const struct line_table *table, struct cursor *header, uint64_t form,
                       const char **text, uint64_t *number)
{
    switch (form) {
    case DW_FORM_string:
        *text = take_string(header);
        break;
    case DW_FORM_line_strp:
    case DW_FORM_strp:
        *text = string_in(table->dwarf, form == DW_FORM_strp ? ".debug_str" : ".debug_line_str",
                          cursor_unsigned(header, table->offset_size));
        break;
    case DW_FORM_udata:
        *number = cursor_uleb128(header);
        break;
    case DW_FORM_data1:
    case DW_FORM_data2:
        *number = cursor_unsigned(header, form == DW_FORM_data1 ? 1 : 2);
        break;
    case DW_FORM_data4:
    case DW_FORM_data8:
        *number = cursor_unsigned(header, form == DW_FORM_data4 ? 4 : 8);
        break;
    case DW_FORM_data16:
        cursor_take(header, 16);
        break;
    default:
        header->failed = true;
    }
}

static void read_described_entries(struct line_table *table, struct cursor *header, GArray *entries)
{
    unsigned field_count = cursor_unsigned(header, 1);
    const struct cursor description = *header;

    for (unsigned i = 0; i < 2 * field_count; i++)
        cursor_uleb128(header);
    for (uint64_t left = cursor_uleb128(header); left && field_count && !header->failed; left--) {
        struct cursor fields = description;
        struct path_entry entry = {0};
        for (unsigned i = 0; i < field_count; i++) {
            uint64_t content = cursor_uleb128(&fields), number = 0;
            const char *text = NULL;
            read_field(table, header, cursor_uleb128(&fields), &text, &number);
            if (content == DW_LNCT_path)
                entry.name = text;
            else if (content == DW_LNCT_directory_index)
                entry.directory = number;
        }
        g_array_append_val(entries, entry);
    }
}

/* Before DWARF 5, entries are numbered from 1. */
static void read_fixed_entries(struct line_table *table, struct cursor *header)
{
    struct path_entry entry = {0};

    g_array_append_val(table->directories, entry);
    g_array_append_val(table->files, entry);
    while (*(entry.name = take_string(header)))
        g_array_append_val(table->directories, entry);
    while (*(entry.name = take_string(header))) {
        entry.directory = cursor_uleb128(header);
        cursor_uleb128(header); /* time */
        cursor_uleb128(header); /* size */
        g_array_append_val(table->files, entry);
    }
}

static bool read_header(struct line_table *table, struct cursor section)
{
    uint64_t length = cursor_unsigned(&section, 4);

    table->offset_size = length == UINT32_MAX ? 8 : 4;
    table->program =
        cursor_take(&section, length == UINT32_MAX ? cursor_unsigned(&section, 8) : length);
    table->version = cursor_unsigned(&table->program, 2);
    cursor_take(&table->program, table->version >= 5 ? 2 : 0); /* address and segment sizes */

    struct cursor header =
        cursor_take(&table->program, cursor_unsigned(&table->program, table->offset_size));
    table->instruction_size = cursor_unsigned(&header, 1);
    cursor_take(&header, table->version >= 4 ? 2 : 1); /* operations per instruction, is_stmt */
    table->line_base = (int)cursor_signed(&header, 1);
    table->line_range = cursor_unsigned(&header, 1);
    table->opcode_base = cursor_unsigned(&header, 1);
    table->operand_counts = cursor_take(&header, table->opcode_base - 1).next;
    if (table->version >= 5) {
        read_described_entries(table, &header, table->directories);
        read_described_entries(table, &header, table->files);
    } else {
        read_fixed_entries(table, &header);
    }
    return !header.failed && table->version >= 2 && table->version <= 5 && table->line_range > 0;
}

struct line_table *line_table_open(Dwarf_Die *unit)
{
    Dwarf_Attribute attribute;
    Dwarf_Word offset;

    if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset) != 0)
        return NULL;

    struct line_table *table = g_new0(struct line_table, 1);
    table->dwarf = dwarf_cu_getdwarf(unit->cu);
    table->build_directory = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
    table->directories = g_array_new(false, false, sizeof(struct path_entry));
    table->files = g_array_new(false, false, sizeof(struct path_entry));

    struct cursor section = {0};
    section.next = dwarf_image_section(table->dwarf, ".debug_line", &section.left);
    if (offset < section.left &&
        read_header(table, cursor_over(section.next + offset, section.left - offset)))
        return table;
    line_table_close(table);
    return NULL;
}

void line_table_close(struct line_table *table)
{
    if (!table)
        return;
    g_array_unref(table->directories);
    g_array_unref(table->files);
    g_free(table);
}

struct row {
    uint64_t address;
    struct source_position position;
};

enum step {
    STEP_NO_ROW,
    STEP_ROW,
    STEP_END_OF_SEQUENCE,
};

static int64_t take_sleb128(struct cursor *cursor)
{
    size_t left = cursor->left;
    uint64_t value = cursor_uleb128(cursor);
    size_t bits = 7 * (left - cursor->left);

    return (int64_t)(bits > 0 && bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits
                                                                  : value);
}

static enum step run_extended_opcode(struct cursor *program, struct row *row)
{
    struct cursor operation = cursor_take(program, cursor_uleb128(program));
    uint64_t opcode = cursor_unsigned(&operation, 1);

    if (opcode == DW_LNE_set_address)
        row->address = cursor_unsigned(&operation, MIN(operation.left, 8));
    return opcode == DW_LNE_end_sequence ? STEP_END_OF_SEQUENCE : STEP_NO_ROW;
}

static enum step run_opcode(const struct line_table *table, struct cursor *program, struct row *row)
{
    unsigned opcode = cursor_unsigned(program, 1);

    if (opcode >= table->opcode_base) {
        opcode -= table->opcode_base;
        row->address += opcode / table->line_range * table->instruction_size;
        row->position.line += table->line_base + (int)(opcode % table->line_range);
        return STEP_ROW;
    }
    switch (opcode) {
    case 0:
        return run_extended_opcode(program, row);
    case DW_LNS_copy:
        return STEP_ROW;
    case DW_LNS_advance_pc:
        row->address += cursor_uleb128(program) * table->instruction_size;
        break;
    case DW_LNS_advance_line:
        row->position.line += (uint32_t)take_sleb128(program);
        break;
    case DW_LNS_set_file:
        row->position.file = cursor_uleb128(program);
        break;
    case DW_LNS_const_add_pc:
        row->address += (255 - table->opcode_base) / table->line_range * table->instruction_size;
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += cursor_unsigned(program, 2);
        break;
    default:
        for (unsigned i = 0; i < table->operand_counts[opcode - 1]; i++)
            cursor_uleb128(program);
    }
    return STEP_NO_ROW;
}

/* A row holds from its address up to the next row's. */
static void run_sequence(const struct line_table *table, struct cursor *program,
                         const uint64_t *addresses, size_t count, struct source_position *positions)
{
    struct row row = {.position = {.file = 1, .line = 1}}, previous = {0};
    enum step step = STEP_NO_ROW;
    bool started = false;
    size_t next = 0;

    while (step != STEP_END_OF_SEQUENCE && program->left > 0) {
        step = run_opcode(table, program, &row);
        if (step == STEP_NO_ROW)
            continue;
        if (!started)
            next = is_discarded(row.address) ? count
                                             : address_lower_bound(addresses, count, row.address);
        started = true;
        for (; next < count && addresses[next] < row.address; next++) {
            if (positions[next].line == 0)
                positions[next] = previous.position;
        }
        previous = row;
    }
}

void line_table_find(struct line_table *table, const uint64_t *addresses, size_t count,
                     struct source_position *positions)
{
    for (struct cursor program = table ? table->program : (struct cursor){0}; program.left > 0;)
        run_sequence(table, &program, addresses, count, positions);
}

static char *join(const char *directory, const char *name)
{
    return directory && name[0] != '/' ? g_build_filename(directory, name, NULL) : g_strdup(name);
}

const char *line_table_path(struct line_table *table, uint64_t file)
{
    if (!table || file >= table->files->len)
        return NULL;

    struct path_entry *entry = &g_array_index(table->files, struct path_entry, file);
    if (!entry->path && entry->name) {
        /* Directory 0 is the build directory, in every version. */
        bool has_directory = entry->directory > 0 && entry->directory < table->directories->len;
        g_autofree char *relative =
            join(has_directory
                     ? g_array_index(table->directories, struct path_entry, entry->directory).name
                     : NULL,
                 entry->name);
        entry->path = join(table->build_directory, relative);
    }
    return entry->path;
}
