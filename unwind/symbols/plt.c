#include "unwind/symbols/plt.h"

#include <string.h>

#define MAX_RELOCATIONS (4 << 20)
#define RELOCATION_BATCH 2048

struct relocation {
    uint64_t slot, addend;
    uint32_t symbol;
};

static const GElf_Shdr *plt_section(const struct elf_file *file, uint64_t address)
{
    for (size_t i = 0; file && i < file->section_count; i++) {
        const GElf_Shdr *section = &file->sections[i];
        if (!(section->sh_flags & SHF_EXECINSTR) || address - section->sh_addr >= section->sh_size)
            continue;
        const char *name = elf_file_section_name(file, section);
        return g_str_has_prefix(name, ".plt") || g_str_equal(name, ".iplt") ? section : NULL;
    }
    return NULL;
}

bool plt_holds(const struct elf_file *file, uint64_t address)
{
    return plt_section(file, address) != NULL;
}

/* Reads up to `limit` entries of a REL or RELA section, whose fields are all one word long. */
static size_t read_relocations(const struct elf_file *file, const GElf_Shdr *section,
                               uint64_t first, struct relocation *relocations, size_t limit)
{
    union {
        uint32_t narrow[RELOCATION_BATCH * 3];
        uint64_t wide[RELOCATION_BATCH * 3];
    } words;
    size_t fields = section->sh_type == SHT_RELA ? 3 : 2;
    size_t size = fields * (file->is_64 ? 8 : 4);
    size_t count = elf_file_read(file, section, first * size, &words, limit * size) / size;

    for (size_t i = 0, at = 0; i < count; i++, at += fields) {
        if (file->is_64)
            relocations[i] = (struct relocation){
                .slot = words.wide[at],
                .symbol = ELF64_R_SYM(words.wide[at + 1]),
                .addend = fields == 3 ? words.wide[at + 2] : 0,
            };
        else
            relocations[i] = (struct relocation){
                .slot = words.narrow[at],
                .symbol = ELF32_R_SYM(words.narrow[at + 1]),
            };
    }
    return count;
}

/* [endbr64] [bnd] jmp *slot(%rip), or with IBT the lazy half: endbr64; push $relocation. */
static uint64_t x86_64_slot(const struct elf_file *file, const GElf_Shdr *plt, uint64_t offset)
{
    uint8_t code[16] = {0};
    size_t at = 0;
    int32_t operand;

    elf_file_read(file, plt, 0, code, sizeof code);
    bool short_stubs = memcmp(code, "\xff\x25", 2) == 0 && memcmp(code + 6, "\x66\x90", 2) == 0;
    offset -= offset % (short_stubs ? 8 : 16);
    elf_file_read(file, plt, offset, code, sizeof code);

    at += memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
    if (code[at] == 0x68) {
        const GElf_Shdr *section = elf_file_section(file, ".rela.plt");
        struct relocation relocation;
        memcpy(&operand, code + at + 1, 4);
        return section && read_relocations(file, section, (uint32_t)operand, &relocation, 1)
                   ? relocation.slot
                   : 0;
    }
    at += code[at] == 0xf2;
    memcpy(&operand, code + at + 2, 4);
    return memcmp(code + at, "\xff\x25", 2) == 0 ? plt->sh_addr + offset + at + 6 + operand : 0;
}

/* [bti c] adrp x16, page; ldr x17, [x16, #slot]; add; [autia1716] br x17; [nop] */
static uint64_t aarch64_slot(const struct elf_file *file, const GElf_Shdr *plt, uint64_t offset)
{
    const uint32_t bti_c = 0xd503245f;
    uint32_t code[2] = {0};

    offset &= ~UINT64_C(3);
    elf_file_read(file, plt, offset, code, sizeof code);
    if (code[0] == bti_c)
        offset += 4;
    for (int back = 0; back < 6; back++, offset -= 4) {
        if (elf_file_read(file, plt, offset, code, sizeof code) != sizeof code ||
            (code[0] & 0x9f00001f) != 0x90000010 || (code[1] & 0xffc003ff) != 0xf9400211)
            continue;
        uint32_t pages = (code[0] >> 5 & 0x7ffff) << 2 | (code[0] >> 29 & 3);
        int64_t distance = ((int64_t)(pages ^ 0x100000) - 0x100000) * 4096;
        return ((plt->sh_addr + offset) & ~UINT64_C(0xfff)) + distance +
               (code[1] >> 10 & 0xfff) * 8;
    }
    return 0;
}

static uint32_t arm_immediate(uint32_t instruction)
{
    uint32_t value = instruction & 0xff, rotation = (instruction >> 8 & 0xf) * 2;

    return rotation ? value >> rotation | value << (32 - rotation) : value;
}

/* [bx pc, for Thumb callers] add ip, pc, #a; add ip, ip, #b; [add ip, ip, #c] ldr pc, [ip, #d]! */
static uint64_t arm_slot(const struct elf_file *file, const GElf_Shdr *plt, uint64_t offset)
{
    const uint32_t bx_pc = 0x4778, opcode = 0xfffff000;
    uint32_t code[4] = {0};

    offset &= ~UINT64_C(3);
    elf_file_read(file, plt, offset, code, sizeof code);
    if ((code[0] & 0xffff) == bx_pc)
        offset += 4;
    for (int back = 0; back < 4; back++, offset -= 4) {
        size_t length = elf_file_read(file, plt, offset, code, sizeof code) / 4, i = 1;
        if (length == 0 || (code[0] & opcode) != 0xe28fc000)
            continue;
        uint32_t slot = plt->sh_addr + offset + 8 + arm_immediate(code[0]);
        for (; i < length && (code[i] & opcode) == 0xe28cc000; i++)
            slot += arm_immediate(code[i]);
        return i < length && (code[i] & opcode) == 0xe5bcf000 ? slot + (code[i] & 0xfff) : 0;
    }
    return 0;
}

static uint64_t stub_slot(const struct elf_file *file, uint64_t address)
{
    const GElf_Shdr *plt = plt_section(file, address);

    switch (plt ? file->machine : EM_NONE) {
    case EM_X86_64:
        return x86_64_slot(file, plt, address - plt->sh_addr);
    case EM_AARCH64:
        return aarch64_slot(file, plt, address - plt->sh_addr);
    case EM_ARM:
        return arm_slot(file, plt, address - plt->sh_addr);
    default:
        return 0;
    }
}

static struct plt_target relocation_target(const struct elf_file *file, const GElf_Shdr *section,
                                           const struct relocation *relocation,
                                           GStringChunk *strings)
{
    const GElf_Shdr *table = elf_file_linked_section(file, section);
    char name[ELF_STRING_MAX];
    GElf_Sym symbol;

    if (relocation->symbol == STN_UNDEF) {
        uint32_t stored = 0; /* REL keeps its addend in the slot */
        const GElf_Shdr *got = elf_file_section(file, ".got");
        if (section->sh_type == SHT_REL && got)
            elf_file_read(file, got, relocation->slot - got->sh_addr, &stored, sizeof stored);
        return (struct plt_target){.resolver = relocation->addend + stored};
    }
    if (!elf_file_read_symbols(file, table, relocation->symbol, &symbol, 1) ||
        !elf_file_read_string(file, elf_file_linked_section(file, table), symbol.st_name, name))
        return (struct plt_target){0};
    return (struct plt_target){.symbol = g_string_chunk_insert(strings, name)};
}

struct stub {
    uint64_t slot; /* first, as the key of a table */
    struct plt_target target;
};

/* From the end: the relocations that have no symbol come first, and are the many. */
static void resolve_stubs(const struct elf_file *file, const GElf_Shdr *section, GHashTable *open,
                          GStringChunk *strings)
{
    if (!section || section->sh_entsize == 0)
        return;

    g_autofree struct relocation *batch = g_new(struct relocation, RELOCATION_BATCH);
    uint64_t end = MIN(section->sh_size / section->sh_entsize, MAX_RELOCATIONS);
    while (end > 0 && g_hash_table_size(open) > 0) {
        size_t wanted = MIN(end, RELOCATION_BATCH);
        end -= wanted;
        size_t count = read_relocations(file, section, end, batch, wanted);
        for (size_t i = 0; i < count; i++) {
            struct stub *stub = g_hash_table_lookup(open, &batch[i].slot);
            if (stub) {
                stub->target = relocation_target(file, section, &batch[i], strings);
                g_hash_table_remove(open, stub);
            }
        }
    }
}

void plt_find_targets(const struct elf_file *file, const uint64_t *addresses, size_t count,
                      struct plt_target *targets, GStringChunk *strings)
{
    static const char *const sections[] = {".rela.plt", ".rel.plt", ".rela.dyn", ".rel.dyn"};
    g_autofree struct stub *stubs = g_new0(struct stub, count);
    g_autofree struct stub **stub_of = g_new0(struct stub *, count);
    g_autoptr(GHashTable) open = g_hash_table_new(g_int64_hash, g_int64_equal);

    for (size_t i = 0; i < count; i++) {
        stubs[i].slot = stub_slot(file, addresses[i]);
        stub_of[i] = g_hash_table_lookup(open, &stubs[i]);
        if (!stub_of[i]) {
            stub_of[i] = &stubs[i];
            if (stubs[i].slot)
                g_hash_table_add(open, &stubs[i]);
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
        resolve_stubs(file, elf_file_section(file, sections[i]), open, strings);
    for (size_t i = 0; i < count; i++)
        targets[i] = stub_of[i]->target;
}
