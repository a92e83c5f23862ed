/* An ELF file: asks for rules and names all over it, and walks stacks through it. */
#include "tests/fuzz/fuzz.h"
#include "unwind/dso_private.h"
#include "unwind/symbols/elf_file.h"
#include "unwind/symbols/names.h"
#include "unwind/unwinder.h"

#define SITES 8
#define WALKS 4
/* The padding of the ELF header moves the sites, so that they can be mutated too. */
#define PHASE_OFFSET EI_PAD

size_t fuzz_yield;

static void ask_about(struct binary *binary, struct code_site site)
{
    enum question last = binary->arch->find_successors ? ASK_CALLEES : ASK_LANDING;
    for (enum question question = ASK_SECOND_OPINION; question <= last; question++)
        while (!binary_answer(binary, question_key(question, site)))
            dso_load(binary->dso);
    const struct rule *rule;
    while (!(rule = binary_answer(binary, question_key(ASK_RULE, site))))
        dso_load(binary->dso);
    g_free(rule_describe(rule, binary->arch));
    fuzz_yield += rule->kind != RULE_NONE;
}

/* The file is also the stack, which has plenty of addresses in it, and above that JIT code. */
static void walk_from(struct unwinder *unwinder, struct binary *binary, uint64_t pc, unsigned turn,
                      const uint8_t *bytes, size_t size)
{
    static uint64_t version;
    const uint64_t stack = 0x70000000, jit = 0x60000000;
    struct jit_trust trust = {0};
    const struct mapping mappings[] = {
        {0, size, 0, 0, UINT64_MAX, MAPPING_FILE, binary->dso, NULL, &trust},
        {jit, jit + size, 0, 0, UINT64_MAX, MAPPING_JIT, NULL, NULL, &trust}};
    const struct memory_region regions[] = {{stack, size / 4, bytes + size - size / 4},
                                            {jit, size, bytes}};
    struct unwind_input input = {
        .arch = binary->arch->id,
        .registers = {.pc = pc + (turn == 0 ? jit : 0), .known = UINT32_MAX},
        .skewed = turn == 1,
        .in_kernel = turn == 2,
        .regions = regions,
        .region_count = G_N_ELEMENTS(regions),
        .space = &(struct address_space){mappings, G_N_ELEMENTS(mappings), ++version, 0},
    };
    for (unsigned i = 0; i < REGISTER_COUNT; i++)
        input.registers.value[i] = i == binary->arch->link_register ? pc + 64 : stack + 16 * i;
    input.registers.value[binary->arch->sp] = stack;

    struct unwind_result result;
    unwinder_enter(unwinder);
    while (unwinder_walk(unwinder, &input, &result), result.needs_load)
        dso_load(result.needs_load);
    unwinder_leave(unwinder);
}

static void check_name(size_t index G_GNUC_UNUSED, const struct source_name *names, size_t depth,
                       void *context G_GNUC_UNUSED)
{
    g_assert(depth > 0 && names[0].function);
}

static void examine(struct dso_cache *cache, struct dso *dso, const uint8_t *bytes, size_t size)
{
    struct binary *binary = dso->binary;
    struct extent code = binary_section(binary, ".text");
    if (!code.size)
        code = binary_code_at(binary, binary_entry(binary));
    uint64_t addresses[SITES + 1], stride = code.size / SITES & ~UINT64_C(3);
    struct unwinder *unwinder = unwinder_new(cache);
    for (unsigned i = 0; i < SITES; i++) {
        addresses[i] = code.start + stride * i + bytes[PHASE_OFFSET + i % 4] * (i < 4 ? 1 : 4);
        ask_about(binary,
                  (struct code_site){addresses[i], i % 2, i % 4 == 1 && binary->arch->mode_mask});
        if (i < WALKS)
            walk_from(unwinder, binary, addresses[i] + stride * i, i, bytes, size);
    }
    unwinder_free(unwinder);

    addresses[SITES] = binary_section(binary, ".plt").start + 32 + bytes[PHASE_OFFSET];
    struct dso_namer *namer = dso_namer_new(&(struct dso_namer_options){0});
    dso_namer_name(namer, dso, addresses, G_N_ELEMENTS(addresses), check_name, NULL);
    dso_namer_free(namer);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct dso_cache *cache = dso_cache_new(SIZE_MAX);
    struct dso *dso =
        dso_cache_add_file(cache, fuzz_file(bytes, size), "input", (struct dso_origin){0});
    dso_load(dso);
    if (dso->binary->arch)
        examine(cache, dso, bytes, size);
    dso_cache_free(cache);
    return 0;
}

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room) __attribute__((weak));
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed);

/* An inserted byte would spoil every offset, so most mutations stay within one section. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed)
{
    int fd = fuzz_file(bytes, size);
    g_autoptr(ElfFile) file = elf_file_open(fd);
    close(fd);
    if (!file || !file->section_count || seed % 16 == 0)
        return LLVMFuzzerMutate(bytes, size, room);

    const GElf_Shdr *section = seed % 16 < 5 ? elf_file_section(file, ".text")
                                             : &file->sections[seed / 16 % file->section_count];
    if (seed % 16 == 1)
        bytes[PHASE_OFFSET + seed / 16 % 4] = seed >> 8;
    else if (section && elf_file_holds(file, section) && section->sh_size > 0)
        LLVMFuzzerMutate(bytes + section->sh_offset, section->sh_size, section->sh_size);
    else
        LLVMFuzzerMutate(bytes, size, size);
    return size;
}
