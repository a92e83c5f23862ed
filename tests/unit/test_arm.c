#include "tests/unit/unit.h"

#include <elf.h>
#include <glib.h>

#include "tests/unit/walk_fixture.h"
#include "unwind/arch/arm/exidx.h"
#include "unwind/dso_file.h"

#define CODE 0x10000
#define JIT 0x40000
#define CODE_WORDS 1024
#define SEED 4

static void assert_opcodes(const char *opcodes, size_t count, const char *expected)
{
    struct rule rule;
    bool valid = exidx_interpret((const uint8_t *)opcodes, count, &rule);
    g_autofree char *text = valid ? rule_describe(&rule, &architecture_arm) : g_strdup("refused");

    assert_string_equal(text, expected);
}

#define ASSERT_OPCODES(opcodes, expected) assert_opcodes(opcodes, sizeof(opcodes) - 1, expected)

static void exidx_opcodes(void **state)
{
    (void)state;
    ASSERT_OPCODES("\xb0", "cfa = sp, ra = lr");
    ASSERT_OPCODES("\x01\xa8\xb0\xff", "cfa = sp+16, ra at cfa-4, r4 at cfa-8");
    ASSERT_OPCODES("\x97\x42\x84\x08", "cfa = r7-4, ra at cfa-4, r7 at cfa-8");
    ASSERT_OPCODES("\xb2\x81\x01\x84\x00", "cfa = sp+1036, ra at cfa-4");
    ASSERT_OPCODES("\xc9\x81\xd0\xb8\xb1\x08\x84\x00", "cfa = sp+44, ra at cfa-4");
    ASSERT_OPCODES("\x8e\x00", "cfa = [sp], ra at sp+8");
    ASSERT_OPCODES("\x80\x00", "refused");
    ASSERT_OPCODES("\x84", "refused");
    ASSERT_OPCODES("\x9d", "refused");
    ASSERT_OPCODES("\xb4", "refused");
}

static struct unwind_input input_at(const struct fixture *fixture, const struct architecture *arch,
                                    uint64_t pc, const struct memory_region *regions)
{
    struct unwind_input input = {.arch = arch->id,
                                 .registers = {.pc = pc, .known = UINT32_MAX},
                                 .regions = regions,
                                 .region_count = 1,
                                 .space = &fixture->space->view};

    input.registers.value[arch->sp] = regions[0].start;
    return input;
}

static void authentication_is_stripped_for_any_address_size(void **state)
{
    const struct fixture *fixture = *state;

    for (unsigned width = 36; width <= 52; width++) {
        uint64_t top = UINT64_C(1) << width, library = top - 0x100000;
        uint64_t signed_address = (library + 8) | (UINT64_C(0xff7fffffffffffff) & ~(top - 1));
        struct memory_region stack = {.start = top - 0x1000};

        space_clear(fixture->space);
        space_add(fixture->space, library, library + 0x10000, 0, NULL);

        struct unwind_input input = input_at(fixture, &architecture_aarch64, library, &stack);
        assert_int_equal(signed_address & architecture_aarch64.address_mask(&input), library + 8);
    }
}

/* OUTER called CALLER, which called the code at pc. Only CALLER's record is always linked. */
#define PC (JIT + 0x1000)
#define CALLER (JIT + 0x80000)
#define OUTER (JIT + 0x90000)
#define OWN_RECORD 0x8010
#define CALLERS_RECORD 0x8020

#define PUSH_RECORD 0xa9bf7bfd /* stp x29, x30, [sp, #-16]! */
#define POP_RECORD 0xa8c17bfd  /* ldp x29, x30, [sp], #16 */
#define LINK 0x910003fd        /* mov x29, sp */
#define CALL 0x94000010
#define RETURN 0xd65f03c0
#define BR_X8 0xd61f0100
#define BR_X17 0xd61f0220
#define LOAD 0xf9400108 /* ldr x8, [x8] */

struct jit_place {
    uint32_t code[6];
    uint64_t sp, fp, lr;
};

static void walk_jit_under(struct fixture *fixture, const struct jit_place *place, uint64_t outer)
{
    const uint64_t stack[] = {0, 0, CALLERS_RECORD, CALLER, 0, outer};
    struct memory_region regions[] = {{0x8000, sizeof stack, (const uint8_t *)stack},
                                      {PC, sizeof place->code, (const uint8_t *)place->code}};
    if (!fixture->space->view.count)
        space_add(fixture->space, JIT, JIT + 0x100000, 0, NULL);

    struct unwind_input input = input_at(fixture, &architecture_aarch64, PC, regions);
    input.region_count = G_N_ELEMENTS(regions);
    input.registers.value[29] = place->fp;
    input.registers.value[30] = place->lr;
    input.registers.value[31] = place->sp;
    space_walk(fixture->unwinder, &input, &fixture->result);
}

static void walk_jit(struct fixture *fixture, const struct jit_place *place)
{
    walk_jit_under(fixture, place, OUTER);
}

static void jit_code_neither_skips_nor_repeats_a_frame(void **state)
{
    static const struct jit_place places[] = {
        {{PUSH_RECORD, LINK, CALL, POP_RECORD, RETURN}, CALLERS_RECORD, CALLERS_RECORD, CALLER},
        {{LINK, CALL, POP_RECORD, RETURN}, OWN_RECORD, CALLERS_RECORD, CALLER},
        {{CALL, POP_RECORD, RETURN}, OWN_RECORD, OWN_RECORD, CALLER},
        {{POP_RECORD, RETURN}, OWN_RECORD, OWN_RECORD, PC},
        {{RETURN}, CALLERS_RECORD, CALLERS_RECORD, CALLER},
        /* add x29, sp, #16: the record lies above the locals. */
        {{0x910043fd, CALL}, OWN_RECORD - 16, CALLERS_RECORD, CALLER},
        /* add sp, sp, x16, lsl #3 pops the arguments. */
        {{0x8b306fff, RETURN}, CALLERS_RECORD, CALLERS_RECORD, CALLER},
        /* tbz leads around a tail call to the prologue. */
        {{0x36000050, BR_X17, PUSH_RECORD, LINK}, CALLERS_RECORD, CALLERS_RECORD, CALLER},
        /* A jump to a routine that leaves the frame, with lr from the last call. */
        {{LOAD, BR_X17}, OWN_RECORD - 16, OWN_RECORD, PC - 8},
        /* An interpreter's dispatch, and a stub's, which may lie past the copy. */
        {{LOAD, BR_X8}, OWN_RECORD - 16, OWN_RECORD, PC - 0x800},
        {{LOAD, BR_X8}, CALLERS_RECORD, CALLERS_RECORD, CALLER},
        {{LOAD, LOAD, LOAD, LOAD, LOAD, LOAD}, CALLERS_RECORD, CALLERS_RECORD, CALLER},
    };
    struct fixture *fixture = *state;

    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        walk_jit(fixture, &places[i]);
        assert_int_equal(fixture->result.count, 3);
        assert_int_equal(fixture->result.frames[1].address, CALLER - 1);
        assert_int_equal(fixture->result.frames[2].address, OUTER - 1);
    }
}

static void assert_marked_at_leaf(struct fixture *fixture, const struct jit_place *place)
{
    walk_jit(fixture, place);
    assert_int_equal(fixture->result.count, 1);
    assert_int_equal(fixture->result.verdict, VERDICT_JIT);
}

static void jit_tail_call_that_may_have_a_frame_is_marked(void **state)
{
    assert_marked_at_leaf(*state,
                          &(struct jit_place){{BR_X17}, OWN_RECORD - 16, OWN_RECORD, PC + 0x800});
}

static const struct jit_place linked_epilogue = {{POP_RECORD, RETURN}, OWN_RECORD, OWN_RECORD, PC};

static void only_linked_records_outweigh_an_unlinked_one(void **state)
{
    const struct jit_place body = {{CALL}, OWN_RECORD, OWN_RECORD, PC};
    struct fixture *fixture = *state;

    assert_marked_at_leaf(
        fixture, &(struct jit_place){{LOAD, POP_RECORD, RETURN}, OWN_RECORD, CALLERS_RECORD, PC});
    for (int i = 0; i < 100000; i++)
        assert_marked_at_leaf(fixture, &body);
    for (int i = 0; i < 300; i++)
        walk_jit(fixture, &linked_epilogue);
    walk_jit(fixture, &body);
    assert_int_equal(fixture->result.count, 3);
}

static void what_looks_unlinked_is_marked_until_a_linked_record_is_seen(void **state)
{
    const struct jit_place body = {{CALL}, OWN_RECORD, CALLERS_RECORD, PC};
    struct fixture *fixture = *state;

    assert_marked_at_leaf(fixture, &body);
    /* Here lr is also in the caller's record, which then passes for this frame's own. */
    walk_jit_under(fixture, &(struct jit_place){{CALL}, OWN_RECORD - 16, CALLERS_RECORD, CALLER},
                   CALLER);
    assert_int_equal(fixture->result.count, 1);

    walk_jit(fixture, &linked_epilogue);
    walk_jit(fixture, &body);
    assert_int_equal(fixture->result.frames[1].address, OUTER - 1);
}

/* The same bytes serve as code and as .ARM.exidx. Prologues and returns keep the analysis going. */
static struct dso *random_binary(const struct fixture *fixture, const struct architecture *arch,
                                 GRand *random)
{
    static const uint32_t common[] = {0xa9bf7bfd, 0xa8c17bfd, 0xd65f03c0, 0x910003fd, 0xe92d4010,
                                      0xe8bd8010, 0xb082b510, 0xbd10b002, 0xf000e8df, 0xaf00b580,
                                      0x94000010, 0xeb000010, 0xf810f000};
    union {
        uint32_t words[CODE_WORDS];
        struct {
            Elf64_Ehdr header;
            Elf64_Phdr code;
        } wide;
        struct {
            Elf32_Ehdr header;
            Elf32_Phdr code, index;
        } narrow;
    } image;

    for (size_t i = 0; i < CODE_WORDS; i++)
        image.words[i] = g_rand_int_range(random, 0, 4)
                             ? g_rand_int(random)
                             : common[g_rand_int_range(random, 0, G_N_ELEMENTS(common))];
    if (arch->word_size == 8) {
        image.wide.header = (Elf64_Ehdr){.e_ident = "\177ELF\2\1\1",
                                         .e_machine = EM_AARCH64,
                                         .e_version = 1,
                                         .e_phoff = sizeof(Elf64_Ehdr),
                                         .e_phentsize = sizeof(Elf64_Phdr),
                                         .e_phnum = 1};
        image.wide.code = (Elf64_Phdr){
            .p_type = PT_LOAD, .p_flags = PF_X, .p_filesz = sizeof image, .p_memsz = sizeof image};
    } else {
        image.narrow.header = (Elf32_Ehdr){.e_ident = "\177ELF\1\1\1",
                                           .e_machine = EM_ARM,
                                           .e_version = 1,
                                           .e_phoff = sizeof(Elf32_Ehdr),
                                           .e_phentsize = sizeof(Elf32_Phdr),
                                           .e_phnum = 2};
        image.narrow.code = (Elf32_Phdr){
            .p_type = PT_LOAD, .p_flags = PF_X, .p_filesz = sizeof image, .p_memsz = sizeof image};
        image.narrow.index = (Elf32_Phdr){.p_type = PT_ARM_EXIDX,
                                          .p_offset = 256,
                                          .p_vaddr = 256,
                                          .p_filesz = 512,
                                          .p_memsz = 512};
    }
    return dso_cache_add_image(fixture->cache, "random", &image, sizeof image);
}

static void random_code_ends_every_walk(void **state)
{
    const struct fixture *fixture = *state;
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    uint32_t stack[512];
    struct memory_region region = {0x8000, sizeof stack, (const uint8_t *)stack};
    size_t callers = 0;

    for (int round = 0; round < 12; round++) {
        const struct architecture *arch = round % 3 ? &architecture_arm : &architecture_aarch64;
        struct dso *dso = random_binary(fixture, arch, random);

        for (size_t i = 0; i < G_N_ELEMENTS(stack); i++)
            stack[i] = arch->word_size == 8 && i % 2 ? 0 : CODE + g_rand_int_range(random, 0, 4096);
        space_clear(fixture->space);
        space_add(fixture->space, CODE, CODE + 4 * CODE_WORDS, 0, dso);
        for (uint64_t offset = 0; offset < 4 * (uint64_t)CODE_WORDS; offset += 10) {
            struct unwind_input input = input_at(fixture, arch, CODE + offset, &region);
            struct unwind_result result;
            uint64_t start;

            space_walk(fixture->unwinder, &input, &result);
            assert_in_range(result.count, 1, G_N_ELEMENTS(stack));
            callers += result.count - 1;
            assert_true(!dso_function_start(dso, offset, &start) || start <= offset);
        }
    }
    assert_true(callers > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exidx_opcodes),
        cmocka_unit_test_setup_teardown(authentication_is_stripped_for_any_address_size, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(jit_code_neither_skips_nor_repeats_a_frame, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(jit_tail_call_that_may_have_a_frame_is_marked, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(only_linked_records_outweigh_an_unlinked_one, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(what_looks_unlinked_is_marked_until_a_linked_record_is_seen,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(random_code_ends_every_walk, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
