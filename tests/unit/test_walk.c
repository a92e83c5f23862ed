/* Walks over stacks that are arrays of integers, through x86-64 JIT code. */
#include "tests/unit/unit.h"

#include "tests/unit/walk_fixture.h"
#include "unwind/arch/x86_64/instruction.h"

#define CODE 0x10000000
#define STACK 0x7000000
#define SLOT(n) (STACK + 8 * (n))
#define CALLER (CODE + 0x100000)
#define GRANDCALLER (CODE + 0x200000)

/* The callee's frame record, the caller's, and a grandcaller whose record was not copied. */
static const uint64_t stack[] = {1, 2, SLOT(6), CALLER, 3, 4, SLOT(100), GRANDCALLER};

static int set_up_with_jit(void **state)
{
    set_up(state);
    space_add(((struct fixture *)*state)->space, CODE, CODE + 0x1000000, 0, NULL);
    return 0;
}

static void walk(struct fixture *fixture, struct memory_region memory, uint64_t fp,
                 const char *code)
{
    struct memory_region regions[] = {memory,
                                      {CODE, code ? strlen(code) : 0, (const uint8_t *)code}};
    struct unwind_input input = {
        .arch = ARCH_X86_64,
        .registers = {.pc = CODE, .value = {[RSP] = memory.start, [RBP] = fp}, .known = 0xffff},
        .regions = regions,
        .region_count = G_N_ELEMENTS(regions),
        .space = &fixture->space->view,
    };
    space_walk(fixture->unwinder, &input, &fixture->result);
}

static struct memory_region from_slot(size_t slot)
{
    return (struct memory_region){SLOT(slot), sizeof(stack) - 8 * slot,
                                  (const uint8_t *)&stack[slot]};
}

static void assert_all_frames(const struct unwind_result *result)
{
    assert_int_equal(result->count, 3);
    assert_int_equal(result->frames[0].address, CODE);
    assert_int_equal(result->frames[1].address, CALLER - 1);
    assert_int_equal(result->frames[2].address, GRANDCALLER - 1);
    assert_int_equal(result->verdict, VERDICT_STACK_CUT);
    assert_true(result->has_jit);
}

static void no_instruction_of_a_function_skips_its_caller(void **state)
{
    static const struct {
        const char *code;
        size_t sp, fp;
    } places[] = {
        {"\x85\xc0\x75\x70\x55\x48\x89\xe5\xff\xd0", 3, 6}, /* test; jne; push rbp; mov; call */
        /* The same, where a jz leads around a jump to V8's runtime. */
        {"\x85\xc0\x74\x05\xe9\x71\x96\xe5\x7f\x55\x48\x89\xe5\xff\xd0", 3, 6},
        /* A jz leads around a write barrier to a tail call. */
        {"\x74\x04\x41\xff\x55\xe0\x48\x8b\x49\x27\xff\xe1", 3, 6},
        {"\xe9\x71\x96\xe5\x7f", 0, 2},                 /* a far jump inside the frame */
        {"\x48\x89\xe5\xff\xd0", 2, 6},                 /* mov rsp, rbp; call */
        {"\x48\x83\xec\x10\xff\xd0", 2, 2},             /* sub $16, rsp; call */
        {"\xff\xd0", 0, 2},                             /* call */
        {"\x48\x89\xec\x5d\xc3", 0, 2},                 /* mov rbp, rsp; pop rbp; ret */
        {"\x5d\xc3", 2, 2},                             /* pop rbp; ret */
        {"\x48\x83\xf9\x02\x7f\x03\xc2\x10\x01", 3, 6}, /* cmp; jg; ret $n */
        /* A stub that searches: 1: je 2f; jne 1b; jmp 3f; 2: jmp *64(rbx); 3: jmp far */
        {"\x74\x04\x75\xfc\xeb\x03\xff\x63\x40\xe9\x71\x96\xe5\x7f", 3, 6},
        {"\x48\x8b\x07\xff\x60\x10", 3, 6}, /* a stub: load; jmp *16(rax) */
    };
    struct fixture *fixture = *state;
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        walk(fixture, from_slot(places[i].sp), SLOT(places[i].fp), places[i].code);
        assert_all_frames(&fixture->result);
    }
}

static void without_the_code_a_possible_prologue_is_marked(void **state)
{
    struct fixture *fixture = *state;
    walk(fixture, from_slot(0), SLOT(2), NULL);
    assert_all_frames(&fixture->result);
    walk(fixture, from_slot(2), SLOT(6), NULL);
    assert_all_frames(&fixture->result);
    walk(fixture, from_slot(3), SLOT(6), NULL);
    assert_int_equal(fixture->result.count, 1);
    assert_int_equal(fixture->result.verdict, VERDICT_JIT);
}

static void code_that_may_have_no_frame_is_marked(void **state)
{
    static const char *const places[] = {
        "\xe9\x71\x96\xe5\x7f", /* a far jump */
        "\x48\x8b\x07\x85\xc0", /* load; test; the end of the copy */
        "\x48\x8b\x07\x48\x8b", /* load; a load that the end cuts short */
        "\xe8\x71\x96\xe5\x7f", /* a call into a file */
    };
    struct fixture *fixture = *state;
    space_add(fixture->space, CODE + 0x7f000000U, CODE + 0x80000000U, 0,
              dso_cache_add_image(fixture->cache, "runtime", "\177ELF", 4));
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        walk(fixture, from_slot(3), SLOT(6), places[i]);
        assert_int_equal(fixture->result.count, 1);
        assert_int_equal(fixture->result.verdict, VERDICT_JIT);
    }
}

static void code_often_caught_without_a_frame_pointer_is_not_trusted(void **state)
{
    struct fixture *fixture = *state;
    for (int i = 0; i < 10; i++) {
        walk(fixture, from_slot(0), 12345, NULL);
        assert_int_equal(fixture->result.verdict, VERDICT_JIT);
    }
    walk(fixture, from_slot(0), SLOT(2), NULL);
    assert_int_equal(fixture->result.verdict, VERDICT_JIT);
    for (int i = 0; i < 100; i++)
        walk(fixture, from_slot(0), SLOT(2), NULL);
    assert_all_frames(&fixture->result);
}

static void a_loop_or_an_endless_chain_ends_with_a_reason(void **state)
{
    struct fixture *fixture = *state;
    size_t words = 4 * UNWIND_MAX_FRAMES;
    g_autofree uint64_t *records = g_new(uint64_t, words);
    for (size_t i = 0; i < words; i += 2) {
        records[i] = SLOT(i + 2);
        records[i + 1] = CALLER;
    }
    struct memory_region memory = {STACK, 8 * words, (const uint8_t *)records};
    walk(fixture, memory, STACK, NULL);
    assert_int_equal(fixture->result.count, UNWIND_MAX_FRAMES);
    assert_int_equal(fixture->result.verdict, VERDICT_TOO_DEEP);

    records[4] = STACK;
    walk(fixture, memory, STACK, NULL);
    assert_int_equal(fixture->result.count, 4);
    assert_int_equal(fixture->result.verdict, VERDICT_JIT);
}

static void a_mapping_counts_only_while_it_held(void **state)
{
    struct fixture *fixture = *state;
    walk(fixture, from_slot(0), SLOT(2), NULL);
    assert_all_frames(&fixture->result);
    g_array_index(fixture->space->mappings, struct mapping, 0).from_ns = 1;
    walk(fixture, from_slot(0), SLOT(2), NULL);
    assert_int_equal(fixture->result.count, 0);
    assert_int_equal(fixture->result.verdict, VERDICT_UNMAPPED);
}

static void a_file_that_is_not_elf_holds_jit_code(void **state)
{
    struct fixture *fixture = *state;
    space_clear(fixture->space);
    space_add(fixture->space, CODE, CODE + 0x1000000, 0,
              dso_cache_add_image(fixture->cache, "memfd", "code", 4));
    walk(fixture, from_slot(0), SLOT(2), NULL);
    assert_all_frames(&fixture->result);

    space_clear(fixture->space);
    space_add(fixture->space, CODE, CODE + 0x1000000, 0,
              dso_cache_add_image(fixture->cache, "cut", "\177ELF", 4));
    walk(fixture, from_slot(0), SLOT(2), NULL);
    assert_int_equal(fixture->result.verdict, VERDICT_NO_FILE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(no_instruction_of_a_function_skips_its_caller,
                                        set_up_with_jit, tear_down),
        cmocka_unit_test_setup_teardown(without_the_code_a_possible_prologue_is_marked,
                                        set_up_with_jit, tear_down),
        cmocka_unit_test_setup_teardown(code_that_may_have_no_frame_is_marked, set_up_with_jit,
                                        tear_down),
        cmocka_unit_test_setup_teardown(code_often_caught_without_a_frame_pointer_is_not_trusted,
                                        set_up_with_jit, tear_down),
        cmocka_unit_test_setup_teardown(a_loop_or_an_endless_chain_ends_with_a_reason,
                                        set_up_with_jit, tear_down),
        cmocka_unit_test_setup_teardown(a_mapping_counts_only_while_it_held, set_up_with_jit,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_file_that_is_not_elf_holds_jit_code, set_up_with_jit,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
