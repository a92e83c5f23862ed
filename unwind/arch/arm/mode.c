#include "unwind/arch/arm/mode.h"

#include <gelf.h>
#include <glib.h>

#include "unwind/dso_file.h"

#define MAX_WORDS 32
#define CONVINCING 12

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

/* bx lr; pop {..., pc}; and the jump of a PLT entry. */
static bool is_arm_exit(uint32_t word)
{
    return word == 0xe12fff1e || (word & 0xffff8000) == 0xe8bd8000 || word == 0xe49df004 ||
           (word & 0xffdff000) == 0xe59cf000;
}

/*
 * About how many bits of evidence a word gives for Arm code. Most Arm instructions have the
 * condition "always", 0xe, on top; in Thumb code that is mainly b and the floating-point group.
 */
static int evidence_for_arm(uint32_t word)
{
    unsigned top = bits(word, 31, 24), low = bits(word, 15, 0);

    if (is_arm_exit(word))
        return 2 * CONVINCING;
    if (low == 0x4770 || low == 0x4778 || word >> 16 == 0x4770) /* bx lr; bx pc */
        return -CONVINCING;
    if (bits(word, 31, 20) == 0 || bits(word, 31, 20) == 0xfff) /* a literal */
        return 0;
    if (top >= 0xe0 && top <= 0xe6)
        return 4;
    if (top >= 0xe7 && top <= 0xeb)
        return 1;
    if (top >= 0xec && top <= 0xef) /* either half of a Thumb instruction may be on top */
        return bits(word, 11, 9) == 5 ? 0 : -3;
    if ((top >= 0xf2 && top <= 0xf5) || top == 0xfa || top == 0xfb) /* Neon, pld, blx */
        return 0;
    if ((top & 0xe) == 0xa && (bits(word, 23, 16) == 0 || bits(word, 23, 16) == 0xff)) /* b<c> */
        return 0;
    return top < 0xe0 ? -2 : -4;
}

/* Beyond one of these may lie code in the other mode. */
static bool may_end_code(uint32_t word)
{
    return is_arm_exit(word) || bits(word, 31, 24) == 0xea || bits(word, 15, 8) == 0xbd ||
           bits(word, 31, 24) == 0xbd;
}

bool arm_looks_like_thumb(struct code *code, uint64_t address)
{
    int evidence = 0;

    for (unsigned i = 0; i < MAX_WORDS && ABS(evidence) < CONVINCING; i++) {
        uint32_t word = code_word(code, address + 4 * (uint64_t)i);

        evidence += evidence_for_arm(word);
        if (may_end_code(word))
            break;
    }
    for (unsigned i = 1; i < MAX_WORDS && ABS(evidence) < CONVINCING; i++)
        evidence += CLAMP(evidence_for_arm(code_word(code, address - 4 * (uint64_t)i)), -4, 4);
    return evidence <= 0;
}

bool arm_is_thumb(struct code *code, uint64_t address)
{
    if (address & 2)
        return true;

    const GArray *marks = binary_part(code->binary, &marks_part);
    guint low = 0, high = marks ? marks->len : 0;

    while (low < high) {
        guint middle = low + (high - low) / 2;

        if (g_array_index(marks, uint32_t, middle) <= (address | 1))
            low = middle + 1;
        else
            high = middle;
    }
    return low ? g_array_index(marks, uint32_t, low - 1) & 1 : arm_looks_like_thumb(code, address);
}
