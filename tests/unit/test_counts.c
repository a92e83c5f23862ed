#include "tests/unit/unit.h"

#include "daemon/code.h"
#include "daemon/counts.h"

#define SAMPLES 50000
#define MAX_DEPTH 40

static void describe_run(GString *text, const struct frame *frames, size_t length)
{
    for (size_t i = 0; i < length; i++)
        g_string_append_printf(text, " %p+%" G_GINT64_MODIFIER "x", frames[i].owner,
                               frames[i].address);
}

static char *describe(const struct counted_stack *stack, struct frame_run callers,
                      struct frame_run kernel)
{
    GString *text = g_string_new(stack->thread);
    g_string_append_printf(text, " %d %d", stack->verdict, stack->kind);
    describe_run(text, &stack->leaf, 1);
    describe_run(text, callers.frames, callers.length);
    describe_run(g_string_append(text, " |"), kernel.frames, kernel.length);
    return g_string_free(text, false);
}

static struct frame_run flatten(const struct segment *segment, struct frame *frames)
{
    size_t length = 0;
    for (; segment; segment = segment->callers)
        for (uint32_t i = 0; i < segment->length; i++)
            frames[length++] = segment->frames[i];
    return (struct frame_run){frames, length};
}

/* Runs that differ in one bit of one frame, or only in length, are the hard ones to tell apart. */
static struct frame_run draw_run(GRand *random, struct frame *frames, struct code *const *owners)
{
    size_t length = g_rand_int_range(random, 0, 4) * MAX_DEPTH / 3;
    for (size_t i = 0; i < length; i++)
        frames[i] = (struct frame){owners[0], 0x1000};
    if (length > 0 && g_rand_boolean(random))
        frames[g_rand_int_range(random, 0, (int)length)] = (struct frame){
            owners[g_rand_boolean(random)], UINT64_C(1) << g_rand_int_range(random, 0, 64)};
    return (struct frame_run){frames, length};
}

static void counts_equal_those_of_a_table_of_text(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GHashTable) expected = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct code *owners[] = {code_new_file("/a", NULL), code_new_file("/b", NULL)};
    struct identity *identity = identity_new(1, "test", NULL);
    struct counts *counts = counts_new();
    struct frame user[MAX_DEPTH], system[MAX_DEPTH];

    for (int i = 0; i < SAMPLES; i++) {
        struct counted_stack stack = {.identity = identity,
                                      .thread = {(char)('a' + g_rand_boolean(random))},
                                      .leaf = {owners[0], g_rand_boolean(random)},
                                      .verdict = g_rand_boolean(random),
                                      .kind = g_rand_boolean(random),
                                      .samples = 1};
        struct frame_run callers = draw_run(random, user, owners);
        struct frame_run kernel = draw_run(random, system, owners);
        counts_add(counts, &stack, callers, kernel);
        char *text = describe(&stack, callers, kernel);
        unsigned before = GPOINTER_TO_UINT(g_hash_table_lookup(expected, text));
        g_hash_table_insert(expected, text, GUINT_TO_POINTER(before + 1));
    }
    /* The counts must keep these alive. */
    code_unref(owners[0]);
    code_unref(owners[1]);
    identity_unref(identity);

    const GPtrArray *stacks = counts_stacks(counts);
    assert_int_equal(stacks->len, g_hash_table_size(expected));
    for (unsigned i = 0; i < stacks->len; i++) {
        const struct counted_stack *stack = stacks->pdata[i];
        g_autofree char *text =
            describe(stack, flatten(stack->callers, user), flatten(stack->kernel, system));
        assert_int_equal(stack->samples, GPOINTER_TO_UINT(g_hash_table_lookup(expected, text)));
        assert_string_equal(((const struct code *)stack->leaf.owner)->path, "/a");
    }
    counts_free(counts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(counts_equal_those_of_a_table_of_text)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
