/* An image's mappings against a table of pages, under seeded random mmaps and sweeps. */
#include "tests/unit/unit.h"

#include "daemon/image.h"
#include "unwind/target.h"

#define PAGES 200
#define FILES 3
#define CHANGES 5000

static void test_latest_mapping_of_each_page_holds(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct image *image = image_new(identity_new(1, "test", NULL), 0);
    struct code *files[FILES], *owners[PAGES] = {0};
    for (size_t i = 0; i < FILES; i++)
        files[i] = code_new_file("/file", NULL);

    for (uint64_t now = 1; now < CHANGES; now++) {
        uint64_t start = g_rand_int_range(random, 0, PAGES);
        uint64_t length = g_rand_int_range(random, 1, now % 50 ? 4 : PAGES);
        struct memory_map map = {.start = start, .end = MIN(start + length, PAGES)};
        struct code *file = files[g_rand_int_range(random, 0, FILES)];
        image_map(image, &map, file, now);
        for (uint64_t page = map.start; page < map.end; page++)
            owners[page] = file;
        if (now % 300 == 0)
            image_sweep(image, now - 20);

        struct unwind_input input = {.space = &image->space, .time_ns = now};
        for (uint64_t page = 0; page < PAGES; page++) {
            const struct mapping *found = target_mapping(&input, page);
            assert_ptr_equal(found ? found->owner : NULL, owners[page]);
        }
    }
    image_free(image);
    for (size_t i = 0; i < FILES; i++)
        code_unref(files[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_latest_mapping_of_each_page_holds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
