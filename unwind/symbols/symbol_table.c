#include "unwind/symbols/symbol_table.h"

#include <string.h>

#include "unwind/symbols/addresses.h"

#define MAX_SYMBOLS (16 << 20)
/* Real symbols hardly overlap. These bound the work on a table in which all do. */
#define MAX_OVERLAPS (64 << 20)
#define MAX_ALIASES_COMPARED (1 << 18)

/* In a symbol's entry in .gnu.version: it is only there for old programs. */
#define VERSION_HIDDEN 0x8000
/* The same, noted in the st_other of our copy of the symbol. */
#define OBSOLETE 1

struct candidates {
    GElf_Sym holder;   /* the innermost symbol around the address */
    GElf_Sym previous; /* the last that starts between the address before and this one */
};

struct search {
    const struct elf_file *file;
    const GElf_Shdr *names;
    const uint64_t *addresses;
    size_t count;
    struct candidates *found;
    size_t overlaps, aliases_compared;
};

/* How unlikely a programmer is to know a function by this symbol. */
static uint64_t obscurity(const GElf_Sym *symbol, const char *name)
{
    const char *version = strchr(name, '@');
    bool obsolete = (version && version[1] != '@') || symbol->st_other == OBSOLETE;
    int binding = GELF_ST_BIND(symbol->st_info);
    uint64_t reach = binding == STB_GLOBAL ? 0 : binding == STB_WEAK ? 1 : 2;
    uint64_t underscores = strspn(name, "_");

    return (uint64_t)obsolete << 40 | underscores << 24 | reach << 16 | strcspn(name, "@");
}

static bool is_better_alias(struct search *search, const GElf_Sym *symbol, const GElf_Sym *other)
{
    char name[ELF_STRING_MAX], other_name[ELF_STRING_MAX];

    if (search->aliases_compared++ >= MAX_ALIASES_COMPARED ||
        !elf_file_read_string(search->file, search->names, symbol->st_name, name))
        return false;
    if (!elf_file_read_string(search->file, search->names, other->st_name, other_name))
        return true;
    uint64_t ours = obscurity(symbol, name), theirs = obscurity(other, other_name);
    return ours != theirs ? ours < theirs : strcmp(name, other_name) < 0;
}

static void offer_holder(struct search *search, const GElf_Sym *symbol, size_t first)
{
    uint32_t compared_name = 0;
    bool better = false;

    for (size_t i = first; i < search->count && search->overlaps < MAX_OVERLAPS &&
                           search->addresses[i] - symbol->st_value < symbol->st_size;
         i++, search->overlaps++) {
        GElf_Sym *holder = &search->found[i].holder;
        if (!holder->st_name || symbol->st_value > holder->st_value) {
            *holder = *symbol;
        } else if (symbol->st_value == holder->st_value) {
            if (compared_name != holder->st_name)
                better = is_better_alias(search, symbol, holder);
            compared_name = holder->st_name;
            if (better)
                *holder = *symbol;
        }
    }
}

/* Arm's $a, $t, $x and $d mark kinds of content, and .L labels are the assembler's own. */
static bool is_marker(const struct search *search, const GElf_Sym *symbol)
{
    char first = '\0';

    if (GELF_ST_TYPE(symbol->st_info) != STT_NOTYPE)
        return false;
    elf_file_read(search->file, search->names, symbol->st_name, &first, 1);
    return first == '$' || first == '.';
}

static void offer_previous(struct search *search, const GElf_Sym *symbol, GElf_Sym *previous)
{
    bool closer = !previous->st_name || symbol->st_value > previous->st_value ||
                  (symbol->st_value == previous->st_value && symbol->st_size > previous->st_size);

    if (closer && !is_marker(search, symbol))
        *previous = *symbol;
}

static const GElf_Shdr *code_section_of(const struct elf_file *file, const GElf_Sym *symbol)
{
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= file->section_count)
        return NULL;
    const GElf_Shdr *section = &file->sections[symbol->st_shndx];
    return section->sh_flags & SHF_EXECINSTR ? section : NULL;
}

static void offer(struct search *search, GElf_Sym *symbol)
{
    int type = GELF_ST_TYPE(symbol->st_info);

    if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || !symbol->st_name ||
        !code_section_of(search->file, symbol))
        return;
    if (search->file->machine == EM_ARM && type != STT_NOTYPE)
        symbol->st_value &= ~UINT64_C(1); /* marks Thumb code */

    size_t first = address_lower_bound(search->addresses, search->count, symbol->st_value);
    if (first == search->count)
        return;
    offer_holder(search, symbol, first);
    offer_previous(search, symbol, &search->found[first].previous);
}

/* Neighbouring addresses are mostly in one function, whose name is then read once. */
struct name_reader {
    GStringChunk *strings;
    uint32_t offset;
    const char *name;
};

static const char *read_name(const struct search *search, const GElf_Sym *symbol,
                             struct name_reader *reader)
{
    char name[ELF_STRING_MAX];

    if (reader->offset != symbol->st_name) {
        reader->offset = symbol->st_name;
        reader->name = elf_file_read_string(search->file, search->names, symbol->st_name, name)
                           ? g_string_chunk_insert(reader->strings, name)
                           : NULL;
    }
    return reader->name;
}

static void report(const struct search *search, struct symbol_match *matches, GStringChunk *strings)
{
    struct name_reader reader = {.strings = strings};
    const GElf_Sym *previous = NULL;

    for (size_t i = 0; i < search->count; i++) {
        const struct candidates *found = &search->found[i];
        struct symbol_match *match = &matches[i];

        if (found->previous.st_name)
            previous = &found->previous;
        if (!match->name && found->holder.st_name)
            match->name = read_name(search, &found->holder, &reader);
        if (match->name || !previous || previous->st_value + previous->st_size < match->boundary)
            continue;

        const GElf_Shdr *section = code_section_of(search->file, previous);
        bool is_label =
            previous->st_size == 0 && search->addresses[i] - section->sh_addr < section->sh_size;
        match->boundary = MIN(previous->st_value + previous->st_size, search->addresses[i]);
        match->label = is_label ? read_name(search, previous, &reader) : NULL;
        match->label_is_function = GELF_ST_TYPE(previous->st_info) != STT_NOTYPE;
    }
}

void symbol_table_search(const struct elf_file *file, const GElf_Shdr *table,
                         const uint64_t *addresses, size_t count, struct symbol_match *matches,
                         GStringChunk *strings)
{
    if (!table || count == 0)
        return;

    g_autofree struct candidates *found = g_new0(struct candidates, count);
    g_autofree GElf_Sym *symbols = g_new(GElf_Sym, ELF_SYMBOL_BATCH);
    struct search search = {
        .file = file,
        .names = elf_file_linked_section(file, table),
        .addresses = addresses,
        .count = count,
        .found = found,
    };

    const GElf_Shdr *versions =
        table->sh_type == SHT_DYNSYM ? elf_file_section_of_type(file, SHT_GNU_versym) : NULL;
    size_t got = 1;
    for (uint64_t first = 0; got > 0 && first < MAX_SYMBOLS; first += got) {
        GElf_Versym version[ELF_SYMBOL_BATCH] = {0};
        elf_file_read(file, versions, first * sizeof *version, version, sizeof version);
        got = elf_file_read_symbols(file, table, first, symbols, ELF_SYMBOL_BATCH);
        for (size_t i = 0; i < got; i++) {
            symbols[i].st_other = version[i] & VERSION_HIDDEN ? OBSOLETE : 0;
            offer(&search, &symbols[i]);
        }
    }
    report(&search, matches, strings);
}
