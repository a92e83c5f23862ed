/* Damaged files must not crash or hang any source of rules. The sanitizers see to the rest. */
#include "tests/unit/unit.h"

#include <elf.h>
#include <glib.h>

#include "tests/fuzz/fuzz_binary.h"

#define ROUNDS 200
#define DAMAGED_BYTES 60

static void any_damage_is_survived(void **state)
{
    (void)state;
    g_autofree char *original = NULL;
    gsize size;
    assert_true(g_file_get_contents("/bin/true", &original, &size, NULL));
    assert_true(fuzz_binary((const uint8_t *)original, size) > 0);
    assert_int_equal(fuzz_binary((const uint8_t *)original, sizeof(Elf64_Ehdr)), 0);

    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    size_t rules = 0;
    for (int round = 0; round < ROUNDS; round++) {
        g_autofree uint8_t *bytes = g_memdup2(original, size);
        /* Each round hits one neighbourhood hard, so that it has no intact table to fall back on.
         */
        int start = g_rand_int_range(random, 0, (int)size - 2048) * (round % 8 != 0);
        for (int i = 0; i < DAMAGED_BYTES; i++)
            bytes[start + g_rand_int_range(random, EI_NIDENT, 2048)] = g_rand_int(random);
        rules += fuzz_binary(bytes, round % 10 ? size : (size_t)start);
    }
    assert_true(rules > ROUNDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_damage_is_survived)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
