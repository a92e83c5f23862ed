/* The layout is that of pcHeader and _func in Go's runtime/symtab.go and runtime2.go. */
#include "unwind/go/pclntab.h"

#include <string.h>

#include "unwind/bisect.h"
#include "unwind/cursor.h"
#include "unwind/dso_private.h"

#define MAGIC_1_16 0xfffffffa
#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define MAX_VALUE_STEPS 100000
#define MAX_SEARCH_BYTES (64 << 20)
#define SEARCH_STEP 4096

/* Only the header is kept. The rest is read where it lies. */
struct pclntab {
    uint32_t magic;
    unsigned quantum;     /* instructions' alignment */
    unsigned entry_bytes; /* of a function's address, which is relative to `text` */
    uint64_t function_count, text;
    uint64_t names, units, files, values, functions; /* addresses */
};

static uint64_t read_number(struct binary *binary, uint64_t address, unsigned size)
{
    uint8_t bytes[8];
    struct cursor cursor = cursor_over(bytes, binary_read(binary, address, bytes, size));
    return cursor_unsigned(&cursor, size);
}

static bool is_magic(uint32_t magic)
{
    return magic == MAGIC_1_16 || magic == MAGIC_1_18 || magic == MAGIC_1_20;
}

/* In position-independent code the linker may leave a pointer as 0, for a relocation to fill. */
static uint64_t relocated_pointer(struct binary *binary, uint64_t address)
{
    unsigned word = binary->arch->word_size;
    uint64_t value = read_number(binary, address, word);
    struct extent table = binary_section(binary, ".rela.dyn");
    if (!table.size)
        table = binary_section(binary, ".rela");
    table.size =
        MIN(table.size, MIN(MAX_SEARCH_BYTES, binary_rest_of_segment(binary, table.start).size));
    for (uint64_t at = table.start; !value && extent_holds(table, at); at += 3 * word)
        if (read_number(binary, at, word) == address)
            return read_number(binary, at + 2 * word, word);
    return value;
}

static bool read_header(struct binary *binary, uint64_t address, struct pclntab *table)
{
    unsigned word = binary->arch->word_size;
    uint8_t bytes[72];
    struct cursor header = cursor_over(bytes, binary_read(binary, address, bytes, sizeof(bytes)));
    *table = (struct pclntab){.magic = cursor_unsigned(&header, 4)};
    bool padded = !cursor_unsigned(&header, 2);
    table->quantum = cursor_unsigned(&header, 1);
    if (!is_magic(table->magic) || !padded || !table->quantum ||
        cursor_unsigned(&header, 1) != word)
        return false;
    table->function_count = cursor_unsigned(&header, word);
    cursor_take(&header, word); /* the number of files */
    table->entry_bytes = table->magic == MAGIC_1_16 ? word : 4;
    if (table->magic != MAGIC_1_16) {
        table->text = relocated_pointer(binary, address + (header.next - bytes));
        if (!table->text)
            table->text = binary_section(binary, ".text").start;
        cursor_take(&header, word);
    }
    uint64_t *parts[] = {&table->names, &table->units, &table->files, &table->values,
                         &table->functions};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        *parts[i] = address + cursor_unsigned(&header, word);
    return !header.failed && table->function_count <= UINT32_MAX;
}

/* An external linker merges the table into a section of other data. */
static bool search_header(struct binary *binary, struct extent extent, struct pclntab *table)
{
    uint32_t words[SEARCH_STEP / 4];
    for (uint64_t done = 0; done < MIN(extent.size, MAX_SEARCH_BYTES); done += SEARCH_STEP) {
        size_t count = binary_read(binary, extent.start + done, words, SEARCH_STEP) / 4;
        for (size_t i = 0; i < count; i++)
            if (is_magic(words[i]) && read_header(binary, extent.start + done + 4 * i, table))
                return true;
    }
    return false;
}

static void *pclntab_load(struct binary *binary, size_t *bytes)
{
    struct extent section = binary_section(binary, ".gopclntab");
    if (!section.size)
        section = binary_section(binary, ".data.rel.ro.gopclntab");
    struct pclntab table;
    bool found = section.size
                     ? read_header(binary, section.start, &table)
                     : binary_section(binary, ".go.buildinfo").size &&
                           search_header(binary, binary_section(binary, ".data.rel.ro"), &table);
    *bytes += sizeof(table);
    return found ? g_memdup2(&table, sizeof(table)) : NULL;
}

static const struct binary_part pclntab_part = {pclntab_load, g_free};

/* A row of the function table is an address, and the offset of the function's record. */
static uint64_t read_row(struct binary *binary, const struct pclntab *table, uint64_t row,
                         unsigned column)
{
    return read_number(binary, table->functions + (2 * row + column) * table->entry_bytes,
                       table->entry_bytes);
}

static bool read_record(struct binary *binary, const struct pclntab *table, uint64_t address,
                        struct go_function *function)
{
    uint8_t bytes[48];
    struct cursor record = cursor_over(bytes, binary_read(binary, address, bytes, sizeof(bytes)));
    cursor_take(&record, table->entry_bytes);
    function->name = cursor_unsigned(&record, 4);
    cursor_take(&record, 8); /* the arguments' size, and deferreturn */
    function->frame_sizes = cursor_unsigned(&record, 4);
    function->files = cursor_unsigned(&record, 4);
    function->lines = cursor_unsigned(&record, 4);
    cursor_take(&record, 4); /* the number of pcdata tables */
    function->unit = cursor_unsigned(&record, 4);
    cursor_take(&record, table->magic == MAGIC_1_20 ? 5 : 1); /* the first line, and funcID */
    function->flags = cursor_unsigned(&record, 1);
    return !record.failed;
}

bool go_function_at(struct binary *binary, uint64_t address, struct go_function *function)
{
    const struct pclntab *table = binary_part(binary, &pclntab_part);
    if (!table)
        return false;
    size_t count = COUNT_LEADING(i, table->function_count,
                                 table->text + read_row(binary, table, i, 0) <= address);
    if (count == 0)
        return false;
    /* One more row marks the end of the last function. */
    uint64_t start = read_row(binary, table, count - 1, 0), end = read_row(binary, table, count, 0);
    function->code = (struct extent){table->text + start, end > start ? end - start : 0};
    return extent_holds(function->code, address) &&
           read_record(binary, table, table->functions + read_row(binary, table, count - 1, 1),
                       function);
}

/* A table of values is pairs of varints: a zigzag change of value, then a change of address. */
static bool read_value(struct binary *binary, const struct go_function *function, uint32_t offset,
                       uint64_t address, int32_t *result)
{
    const struct pclntab *table = binary_part(binary, &pclntab_part);
    uint64_t position = table->values + offset, end = function->code.start;
    uint32_t value = -1;
    for (unsigned step = 0; offset && step < MAX_VALUE_STEPS; step++) {
        uint8_t bytes[10];
        struct cursor pair =
            cursor_over(bytes, binary_read(binary, position, bytes, sizeof(bytes)));
        uint32_t change = cursor_uleb128(&pair);
        value += -(change & 1) ^ (change >> 1);
        end += cursor_uleb128(&pair) * table->quantum;
        if (pair.failed || (step && !change))
            return false;
        if (address < end) {
            *result = (int32_t)value;
            return true;
        }
        position += pair.next - bytes;
    }
    return false;
}

bool go_frame_size(struct binary *binary, const struct go_function *function, uint64_t address,
                   int32_t *size)
{
    return read_value(binary, function, function->frame_sizes, address, size) && *size >= 0 &&
           *size < INT32_MAX / 2;
}

static bool read_string(struct binary *binary, uint64_t address, char text[GO_NAME_BYTES])
{
    text[binary_read(binary, address, text, GO_NAME_BYTES - 1)] = '\0';
    return text[0];
}

bool go_function_name(struct binary *binary, const struct go_function *function,
                      char name[GO_NAME_BYTES])
{
    const struct pclntab *table = binary_part(binary, &pclntab_part);
    return read_string(binary, table->names + function->name, name);
}

static bool read_file_name(struct binary *binary, const struct go_function *function,
                           uint64_t address, char name[GO_NAME_BYTES])
{
    const struct pclntab *table = binary_part(binary, &pclntab_part);
    int32_t file;
    if (!read_value(binary, function, function->files, address, &file) || file < 0)
        return false;
    uint32_t offset = read_number(binary, table->units + 4 * ((uint64_t)function->unit + file), 4);
    return offset != UINT32_MAX && read_string(binary, table->files + offset, name);
}

bool dso_go_source(struct dso *dso, uint64_t address, go_source_fn *receive, void *context)
{
    char name[GO_NAME_BYTES], file[GO_NAME_BYTES];
    struct go_source source = {.function = name};
    struct go_function function;
    int32_t line;

    struct binary *binary = dso_lock_binary(dso);
    bool found = binary->arch && go_function_at(binary, address, &function) &&
                 go_function_name(binary, &function, name);
    if (found && read_file_name(binary, &function, address, file))
        source.file = file;
    if (found && read_value(binary, &function, function.lines, address, &line))
        source.line = MAX(line, 0);
    dso_unlock_binary(dso);

    if (found)
        receive(&source, context);
    return found;
}
