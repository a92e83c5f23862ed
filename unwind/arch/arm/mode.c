#include "unwind/arch/arm/mode.h"

#include <gelf.h>
#include <glib.h>

#include "unwind/bisect.h"
#include "unwind/dso_file.h"

#define MAX_WORDS 32
#define CONVINCING 16
#define FULL_WEIGHT 8
#define THUMB_BX_PC 0x4778 /* starts a veneer, which goes on in Arm mode */

static gint by_address(gconstpointer a, gconstpointer b)
{
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;

    return (first > second) - (first < second);
}

/* $a and $t, with any suffix, begin Arm and Thumb code. Each becomes an address with its mode. */
static void add_mapping_symbols(Elf *elf, Elf_Scn *table, size_t strings, GArray *marks)
{
    Elf_Data *symbols = elf_getdata(table, NULL);
    GElf_Sym symbol;

    for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
        const char *name = elf_strptr(elf, strings, symbol.st_name);

        if (name && name[0] == '$' && (name[1] == 'a' || name[1] == 't') &&
            (name[2] == '\0' || name[2] == '.')) {
            uint32_t mark = (symbol.st_value & ~1U) | (name[1] == 't');
            g_array_append_val(marks, mark);
        }
    }
}

static void *load_marks(struct binary *binary, size_t *bytes)
{
    Elf *elf = dso_open_elf(binary_dso(binary));
    GArray *marks = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB)
            add_mapping_symbols(elf, section, header.sh_link, marks);
    elf_end(elf);
    g_array_sort(marks, by_address);
    *bytes += marks->len * sizeof(uint32_t);
    return marks;
}

static void free_marks(void *marks)
{
    g_array_unref(marks);
}

static const struct binary_part marks_part = {load_marks, free_marks};

/* bx; pop {..., pc} of a likely list; and the jumps of veneers and PLT entries. */
static bool is_arm_exit(uint32_t word)
{
    return (word & 0xfffffff0) == 0xe12fff10 || (word & 0xfffff017) == 0xe8bd8010 ||
           word == 0xe8bd8800 || word == 0xe8bd8008 || word == 0xe49df004 || word == 0xe08cf00f ||
           word == 0xe51ff004 || (word & 0xffdff000) == 0xe59cf000;
}

/* bx lr or pop {..., pc} in either half; pop.w {..., lr}; b with padding after it. */
static bool is_thumb_exit(uint32_t word)
{
    return bits(word, 15, 0) == 0x4770 || bits(word, 31, 16) == 0x4770 ||
           bits(word, 15, 8) == 0xbd || bits(word, 31, 24) == 0xbd ||
           (word & 0xe000ffff) == 0x8000e8bd || (word & 0xe000ffff) == 0x4000e8bd ||
           (word & 0xfffff800) == 0xbf00e000;
}

/*
 * About how many bits of evidence a word gives for Arm code. Most Arm instructions have the
 * condition "always", 0xe, on top, which in Thumb code is mainly b and the floating-point group.
 * Most have no shift or rotation, and so a zero in bits 8 to 11.
 */
static int evidence_for_arm(uint32_t word)
{
    unsigned condition = bits(word, 31, 28), group = bits(word, 27, 24);
    int unshifted = bits(word, 11, 8) == 0 ? 2 : -1;

    if (is_arm_exit(word) || bits(word, 27, 0) == 0x12fff1e)
        return CONVINCING;
    if (is_thumb_exit(word) || bits(word, 15, 0) == THUMB_BX_PC)
        return bits(word, 15, 8) == 0xbd && condition == 0xe ? -2 : -CONVINCING;
    if (bits(word, 31, 20) == 0 || bits(word, 31, 20) == 0xfff) /* a literal */
        return 0;
    if (condition == 0xf) /* Neon, pld and blx */
        return bit(0x0c3c, group) ? 0 : -4;
    if (group >= 0xc && bits(word, 11, 9) == 5) /* either half of a Thumb one may be on top */
        return condition == 0xe ? 0 : -1;
    if (group >> 1 == 5 && (bits(word, 23, 17) == 0 || bits(word, 23, 17) == 0x7f)) /* b, bl */
        return condition == 0xe ? 4 : bits(word, 15, 8) == 0 || bits(word, 15, 8) == 0xff;
    if (condition == 0xe)
        return group < 8 ? 3 + unshifted : group < 0xc ? unshifted : -3;
    /* Overflow is seldom tested, and only some groups are often conditional. */
    return condition >> 1 != 3 && bit(0x012f, group) ? unshifted - 1 : -4;
}

bool arm_looks_like_thumb(struct code *code, uint64_t address)
{
    bool ends_ahead = false, ends_behind = false;
    int evidence = 0;

    if (bits(code_word(code, address - 4), 15, 0) == THUMB_BX_PC &&
        bits(code_word(code, address), 31, 28) == 0xe)
        return false;
    /* Outwards from the address. Past a return may lie the other mode, so that counts for less. */
    for (unsigned i = 0; i < MAX_WORDS && ABS(evidence) < FULL_WEIGHT * CONVINCING; i++) {
        uint32_t ahead = code_word(code, address + 4 * (uint64_t)i);
        uint32_t behind = code_word(code, address - 4 * (uint64_t)(i + 1));

        evidence += evidence_for_arm(ahead) * (ends_ahead ? 1 : FULL_WEIGHT);
        ends_ahead |= is_arm_exit(ahead) || is_thumb_exit(ahead);
        ends_behind |= is_arm_exit(behind) || is_thumb_exit(behind) || bits(behind, 31, 20) == 0;
        evidence += evidence_for_arm(behind) * (ends_behind ? 1 : FULL_WEIGHT / 2);
    }
    return evidence <= 0;
}

bool arm_is_thumb(struct code *code, uint64_t address)
{
    if (address & 2)
        return true;

    const GArray *marks = binary_part(code->binary, &marks_part);
    size_t count = COUNT_LEADING(i, marks ? marks->len : 0,
                                 g_array_index(marks, uint32_t, i) <= (address | 1));

    return count ? g_array_index(marks, uint32_t, count - 1) & 1
                 : arm_looks_like_thumb(code, address);
}

bool thumb_is_second_half(struct code *code, uint64_t address)
{
    unsigned run = 0;

    /* This is the top of a negative constant, at the end of the function before. */
    if (bits(code_word(code, address - 2), 15, 8) == 0xff)
        return false;
    /* A second half may look like a first, so it is the length of a run of them that tells. */
    while (run < MAX_WORDS && bits(code_word(code, address - 2 * (run + 1ULL)), 15, 8) >= 0xe8)
        run++;
    return run % 2;
}
