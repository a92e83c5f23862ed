/*
 * libdw interprets CFI. Given a whole file it would need the section in memory, and would keep
 * every FDE that it had seen. So it gets an ELF image of one row, which also lets us state that
 * untouched registers keep their values. Its answers are kept by row, for all files together.
 */
#include <dwarf.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "unwind/cfi/expression.h"
#include "unwind/cfi/index.h"
#include "unwind/cfi/row.h"

#define MAX_KNOWN_ROWS 2048
#define MAX_KNOWN_ROW_BYTES 256
#define ROW_ADDRESS 0x1000 /* any will do */
#define SECTION_NAMES "\0.eh_frame"

struct image {
    Elf64_Ehdr header;
    Elf64_Shdr sections[3];
    char names[16];
    uint8_t frames[];
};

/* `bytes` has the machine, the CIE's version and factors, its instructions, and then the FDE's. */
struct row {
    GString *bytes;
    size_t cie_start, fde_start;
    bool has_expression;
};

struct known_row {
    GString key;
    struct rule rule; /* with no source or flags */
    char bytes[];
};

static pthread_mutex_t known_rows_lock = PTHREAD_MUTEX_INITIALIZER;
static GHashTable *known_rows;

static uint8_t *put_word(uint8_t *out, uint32_t value)
{
    return mempcpy(out, &value, sizeof(value));
}

static uint8_t *put_cie(uint8_t *start, const struct cie *cie, const struct row *row,
                        unsigned register_count)
{
    uint8_t *out = put_word(start + 4, 0);
    *out++ = MIN(cie->version, 3);
    *out++ = '\0';
    out = mempcpy(out, cie->factors.next, cie->factors.left);
    for (unsigned i = 0; i < register_count; i++) {
        *out++ = DW_CFA_same_value;
        *out++ = i;
    }
    out = mempcpy(out, row->bytes->str + row->cie_start, row->fde_start - row->cie_start);
    put_word(start, out - start - 4);
    return out;
}

static uint8_t *put_fde(uint8_t *start, const struct row *row, const uint8_t *cie)
{
    uint8_t *out = put_word(start + 4, start + 4 - cie);
    out = mempcpy(out, &(struct extent){ROW_ADDRESS, 1}, sizeof(struct extent));
    out = mempcpy(out, row->bytes->str + row->fde_start, row->bytes->len - row->fde_start);
    put_word(start, out - start - 4);
    return out;
}

static struct image *image_new(const struct cie *cie, const struct row *row,
                               const struct architecture *arch, size_t *size)
{
    /* The constant covers both headers, the registers' defaults and a terminator. */
    *size = sizeof(struct image) + row->bytes->len + 160;
    struct image *image = g_malloc0(*size);
    uint8_t *end =
        put_fde(put_cie(image->frames, cie, row, arch->register_count), row, image->frames);

    image->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_machine = arch->elf_machine,
        .e_shoff = offsetof(struct image, sections),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = G_N_ELEMENTS(image->sections),
        .e_shstrndx = 2,
    };
    image->sections[1] = (Elf64_Shdr){.sh_name = 1,
                                      .sh_type = SHT_PROGBITS,
                                      .sh_offset = offsetof(struct image, frames),
                                      .sh_size = end - image->frames};
    image->sections[2] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                      .sh_offset = offsetof(struct image, names),
                                      .sh_size = sizeof(SECTION_NAMES)};
    memcpy(image->names, SECTION_NAMES, sizeof(SECTION_NAMES));
    return image;
}

/* `*undefined` tells a column that CFI declares dead from one that a rule cannot hold. */
static struct location read_column(const struct expression_context *context, Dwarf_Frame *frame,
                                   unsigned column, bool *undefined)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    *undefined = false;
    if (dwarf_frame_register(frame, column, room, &ops, &count))
        return location_unknown();
    if (count)
        return expression_to_location(context, ops, count);
    *undefined = ops != NULL;
    return ops ? location_unknown() : (struct location){.kind = LOCATION_SAME};
}

static bool read_frame(Dwarf_Frame *frame, const struct architecture *arch, uint64_t pc,
                       struct rule *rule)
{
    int column = dwarf_frame_info(frame, NULL, NULL, NULL);
    struct expression_context context = {.arch = arch, .pc = pc, .pc_column = column};
    bool undefined;
    rule->pc = read_column(&context, frame, column, &undefined);
    if (undefined) {
        *rule = RULE_INIT(RULE_ROOT, 0);
        return true;
    }
    if (rule->pc.kind == LOCATION_SAME && column < arch->register_count)
        rule->pc = location_value(column, 0);
    for (unsigned i = 0; i < arch->register_count; i++)
        rule->registers[i] = read_column(&context, frame, i, &undefined);

    Dwarf_Op *ops;
    size_t count;
    return rule->pc.kind >= LOCATION_VALUE && !dwarf_frame_cfa(frame, &ops, &count) &&
           expression_to_cfa(&context, ops, count, rule);
}

static bool interpret(const struct cie *cie, const struct row *row, const struct architecture *arch,
                      uint64_t pc, struct rule *rule)
{
    size_t size;
    g_autofree struct image *image = image_new(cie, row, arch, &size);
    Elf *elf = elf_memory((char *)image, size);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
    Dwarf_Frame *frame = NULL;
    *rule = RULE_INIT(RULE_CALL, 0);
    bool found =
        !dwarf_cfi_addrframe(cfi, ROW_ADDRESS, &frame) && read_frame(frame, arch, pc, rule);
    free(frame);
    dwarf_cfi_end(cfi);
    elf_end(elf);
    return found;
}

static bool select_row(const struct fde *fde, const struct architecture *arch, uint64_t address,
                       struct row *row)
{
    const struct cie *cie = fde->cie;
    g_string_append_len(row->bytes, (char[]){arch->id, cie->version}, 2);
    row->cie_start =
        g_string_append_len(row->bytes, (const char *)cie->factors.next, cie->factors.left)->len;
    if (!cfi_select_row(cie, cie->instructions, 0, row->bytes, &row->has_expression))
        return false;
    /* The no-op sets the two apart, as DW_CFA_restore does. */
    row->fde_start = g_string_append_c(row->bytes, DW_CFA_nop)->len;
    return cfi_select_row(cie, fde->instructions, address - fde->function.start, row->bytes,
                          &row->has_expression);
}

static bool recall(const struct row *row, struct rule *rule)
{
    pthread_mutex_lock(&known_rows_lock);
    const struct known_row *known = known_rows ? g_hash_table_lookup(known_rows, row->bytes) : NULL;
    if (known)
        *rule = known->rule;
    pthread_mutex_unlock(&known_rows_lock);
    return known;
}

static void remember(const struct row *row, const struct rule *rule)
{
    if (row->has_expression || row->bytes->len > MAX_KNOWN_ROW_BYTES)
        return;
    struct known_row *known = g_malloc(sizeof(*known) + row->bytes->len);
    *known = (struct known_row){{known->bytes, row->bytes->len, 0}, *rule};
    memcpy(known->bytes, row->bytes->str, row->bytes->len);

    pthread_mutex_lock(&known_rows_lock);
    if (!known_rows)
        known_rows = g_hash_table_new_full((GHashFunc)g_string_hash, (GEqualFunc)g_string_equal,
                                           g_free, NULL);
    if (g_hash_table_size(known_rows) == MAX_KNOWN_ROWS)
        g_hash_table_remove_all(known_rows);
    g_hash_table_add(known_rows, known);
    pthread_mutex_unlock(&known_rows_lock);
}

static bool cfi_rule(struct binary *binary, const struct binary_part *part, enum rule_source source,
                     struct code_site site, struct rule *rule)
{
    const struct architecture *arch = binary_architecture(binary);
    struct fde fde;
    if (!cfi_find_fde(binary, part, code_site_inside(site), &fde))
        return false;

    g_autoptr(GString) bytes = g_string_new(NULL);
    struct row row = {.bytes = bytes};
    if (!select_row(&fde, arch, code_site_inside(site), &row))
        return false;
    if (!recall(&row, rule)) {
        if (!interpret(fde.cie, &row, arch, site.address, rule))
            return false;
        remember(&row, rule);
    }

    rule->source = source;
    if (fde.cie->is_signal_frame && rule->kind == RULE_CALL) {
        rule->kind = RULE_SIGNAL;
        rule->flags |= RULE_PLANTED;
    }
    return true;
}

bool eh_frame_rule(struct binary *binary, struct code_site site, struct rule *rule)
{
    return cfi_rule(binary, &eh_frame_part, SOURCE_EH_FRAME, site, rule);
}

bool debug_frame_rule(struct binary *binary, struct code_site site, struct rule *rule)
{
    return cfi_rule(binary, &debug_frame_part, SOURCE_DEBUG_FRAME, site, rule);
}
