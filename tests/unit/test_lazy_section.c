#include "tests/unit/unit.h"

#include <glib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "unwind/symbols/reader/lazy_section.h"

/* Large enough for checkpoints and for blocks to be dropped, and not a whole number of blocks. */
#define SIZE (150 * LAZY_BLOCK_SIZE + 123)

static const uint8_t *add(const uint8_t *bytes, enum compression compression, size_t cut)
{
    uLongf size = 2 * SIZE;
    g_autofree uint8_t *packed = g_malloc(size);
    struct stored_section stored = {
        .fd = memfd_create("section", 0), .size = SIZE, .compression = compression};

    if (compression == COMPRESSION_ZLIB)
        assert_int_equal(compress2(packed, &size, bytes, SIZE, 1), Z_OK);
    else
        size = ZSTD_compress(packed, size, bytes, SIZE, 1);
    stored.stored_size = size - cut;
    assert_int_equal(write(stored.fd, packed, size), size);

    uint8_t *memory =
        mmap(NULL, SIZE + LAZY_BLOCK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    lazy_section_add(&stored, memory);
    return memory;
}

/* One test, since cmocka takes SIGSEGV back after each. */
static void sections_read_the_same_in_any_order(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    g_autofree uint8_t *bytes = g_malloc(SIZE);

    (void)state;
    /* Runs copied from far and near, so that every block depends on the one before. */
    for (size_t at = 0, distance = 1; at < SIZE; at++) {
        if (at % 64 == 0)
            distance = g_rand_int_range(random, 1, 30000);
        bytes[at] = at < distance || at % 64 == 0 ? g_rand_int(random) | 1 : bytes[at - distance];
    }
    for (enum compression method = COMPRESSION_ZLIB; method <= COMPRESSION_ZSTD; method++) {
        const uint8_t *section = add(bytes, method, 0);
        for (int i = 0; i < 400; i++) {
            size_t at = g_rand_int_range(random, 0, SIZE - 5000);
            assert_memory_equal(section + at, bytes + at, 5000);
        }
        assert_memory_equal(section, bytes, SIZE);
    }

    const uint8_t *truncated = add(bytes, COMPRESSION_ZLIB, 100000);
    assert_int_equal(truncated[SIZE - 1], 0);
    assert_memory_equal(truncated, bytes, LAZY_BLOCK_SIZE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(sections_read_the_same_in_any_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
