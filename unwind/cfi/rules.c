/*
 * libdw interprets CFI. Given a whole file it would need the section in memory, and would keep
 * every FDE that it had seen. So it gets an ELF image of one CIE and one FDE, which also lets us
 * screen the instructions and state that untouched registers keep their values.
 */
#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "unwind/cfi/expression.h"
#include "unwind/cfi/index.h"

#define MAX_COLUMN 255
#define MAX_REMEMBERED 16
#define SECTION_NAMES "\0.eh_frame"

struct image {
    Elf64_Ehdr header;
    Elf64_Shdr sections[3];
    char names[16];
    uint8_t frames[];
};

/* Operands: a register, a LEB128 number, a block, or so many bytes. */
static const char *const operands[DW_CFA_advance_loc] = {
    [DW_CFA_nop] = "",
    [DW_CFA_advance_loc1] = "1",
    [DW_CFA_advance_loc2] = "2",
    [DW_CFA_advance_loc4] = "4",
    [DW_CFA_offset_extended] = "rn",
    [DW_CFA_restore_extended] = "r",
    [DW_CFA_undefined] = "r",
    [DW_CFA_same_value] = "r",
    [DW_CFA_register] = "rr",
    [DW_CFA_remember_state] = "",
    [DW_CFA_restore_state] = "",
    [DW_CFA_def_cfa] = "rn",
    [DW_CFA_def_cfa_register] = "r",
    [DW_CFA_def_cfa_offset] = "n",
    [DW_CFA_def_cfa_expression] = "b",
    [DW_CFA_expression] = "rb",
    [DW_CFA_offset_extended_sf] = "rn",
    [DW_CFA_def_cfa_sf] = "rn",
    [DW_CFA_def_cfa_offset_sf] = "n",
    [DW_CFA_val_offset] = "rn",
    [DW_CFA_val_offset_sf] = "rn",
    [DW_CFA_val_expression] = "rb",
    [DW_CFA_AARCH64_negate_ra_state] = "",
    [DW_CFA_GNU_args_size] = "n",
    [DW_CFA_GNU_negative_offset_extended] = "rn",
};

/* libdw allocates by the highest register named, for each remembered state, and checks little. */
static bool instructions_are_safe(struct cursor code)
{
    unsigned remembered = 0;
    while (code.left) {
        unsigned opcode = cursor_unsigned(&code, 1), primary = opcode & 0xc0;
        const char *shape = primary == DW_CFA_offset ? "n" : primary ? "" : operands[opcode];
        remembered += opcode == DW_CFA_remember_state;
        remembered -= opcode == DW_CFA_restore_state;
        if (!shape || remembered > MAX_REMEMBERED)
            return false;
        for (; *shape; shape++) {
            uint64_t value = g_ascii_isdigit(*shape) ? cursor_unsigned(&code, *shape - '0')
                                                     : cursor_uleb128(&code);
            if (*shape == 'b')
                cursor_take(&code, value);
            if (*shape == 'r' && value > MAX_COLUMN)
                return false;
        }
    }
    return !code.failed;
}

static uint8_t *put_word(uint8_t *out, uint32_t value)
{
    return mempcpy(out, &value, sizeof(value));
}

static uint8_t *put_cie(uint8_t *start, const struct cie *cie, unsigned register_count)
{
    uint8_t *out = put_word(start + 4, 0);
    *out++ = MIN(cie->version, 3);
    *out++ = '\0';
    out = mempcpy(out, cie->factors.next, cie->factors.left);
    for (unsigned i = 0; i < register_count; i++) {
        *out++ = DW_CFA_same_value;
        *out++ = i;
    }
    out = mempcpy(out, cie->instructions.next, cie->instructions.left);
    put_word(start, out - start - 4);
    return out;
}

static uint8_t *put_fde(uint8_t *start, const struct fde *fde, const uint8_t *cie)
{
    uint8_t *out = put_word(start + 4, start + 4 - cie);
    out = mempcpy(out, &fde->function, sizeof(fde->function));
    out = mempcpy(out, fde->instructions.next, fde->instructions.left);
    put_word(start, out - start - 4);
    return out;
}

static struct image *image_new(const struct fde *fde, const struct architecture *arch, size_t *size)
{
    /* The constant covers both headers, the registers' defaults and a terminator. */
    *size = sizeof(struct image) + fde->cie->factors.left + fde->cie->instructions.left +
            fde->instructions.left + 160;
    struct image *image = g_malloc0(*size);
    uint8_t *end =
        put_fde(put_cie(image->frames, fde->cie, arch->register_count), fde, image->frames);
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
        *rule = RULE_INIT(RULE_ROOT, rule->source);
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

static bool cfi_rule(struct binary *binary, const struct binary_part *part, enum rule_source source,
                     struct code_site site, struct rule *rule)
{
    const struct architecture *arch = binary_architecture(binary);
    struct fde fde;
    if (!cfi_find_fde(binary, part, code_site_inside(site), &fde) ||
        !instructions_are_safe(fde.cie->instructions) || !instructions_are_safe(fde.instructions))
        return false;
    *rule = RULE_INIT(fde.cie->is_signal_frame ? RULE_SIGNAL : RULE_CALL, source);
    rule->flags = fde.cie->is_signal_frame ? RULE_PLANTED : 0;

    size_t size;
    g_autofree struct image *image = image_new(&fde, arch, &size);
    Elf *elf = elf_memory((char *)image, size);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
    Dwarf_Frame *frame = NULL;
    bool found = !dwarf_cfi_addrframe(cfi, code_site_inside(site), &frame) &&
                 read_frame(frame, arch, site.address, rule);
    free(frame);
    dwarf_cfi_end(cfi);
    elf_end(elf);
    return found;
}

bool eh_frame_rule(struct binary *binary, struct code_site site, struct rule *rule)
{
    return cfi_rule(binary, &eh_frame_part, SOURCE_EH_FRAME, site, rule);
}

bool debug_frame_rule(struct binary *binary, struct code_site site, struct rule *rule)
{
    return cfi_rule(binary, &debug_frame_part, SOURCE_DEBUG_FRAME, site, rule);
}
