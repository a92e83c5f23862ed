/* The cache: identity, loading without waiting, and eviction under walks. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

#include "tests/oracle/own_stacks.h"
#include "unwind/dso_file.h"
#include "unwind/file_reader.h"

#define STACKS 64
#define WALKERS 3
#define EVICTIONS 60

struct fixture {
    struct dso_cache *cache;
    struct space *space;
    struct own_stack *stacks;
    atomic_bool stop;
    atomic_uint walks, failures;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = g_new0(struct fixture, 1);
    fixture->cache = dso_cache_new(SIZE_MAX);
    fixture->space = space_new(fixture->cache);
    fixture->stacks = own_stacks_new(fixture->space, STACKS);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    own_stacks_free(fixture->stacks, STACKS);
    space_free(fixture->space);
    dso_cache_free(fixture->cache);
    g_free(fixture);
    return 0;
}

static struct dso_cache_stats stats_of(struct dso_cache *cache)
{
    struct dso_cache_stats stats;
    dso_cache_read_stats(cache, &stats);
    return stats;
}

/* The first two frames are the capture and the innermost link. */
static bool unwinds_exactly(struct unwinder *unwinder, const struct own_stack *stack)
{
    struct unwind_result result;
    space_walk(unwinder, &stack->input, &result);
    bool right = result.verdict == VERDICT_WHOLE && result.count > OWN_STACK_DEPTH + 2;
    for (size_t i = 0; right && i < OWN_STACK_DEPTH; i++)
        right = space_frame_address(&result.frames[i + 2]) == stack->returns[i] - 1;
    return right;
}

static void a_walk_asks_for_a_load_and_reads_nothing(void **state)
{
    struct fixture *fixture = *state;
    struct unwinder *unwinder = unwinder_new(fixture->cache);
    struct unwind_result result;
    unwinder_enter(unwinder);
    unwinder_walk(unwinder, &fixture->stacks[0].input, &result);
    unwinder_leave(unwinder);
    assert_non_null(result.needs_load);
    assert_int_equal(stats_of(fixture->cache).loaded, 0);

    assert_true(unwinds_exactly(unwinder, &fixture->stacks[0]));
    uint64_t rules = stats_of(fixture->cache).rules;
    assert_true(unwinds_exactly(unwinder, &fixture->stacks[0]));
    assert_int_equal(stats_of(fixture->cache).rules, rules);
    unwinder_free(unwinder);
}

static gpointer keep_walking(gpointer data)
{
    struct fixture *fixture = data;
    struct unwinder *unwinder = unwinder_new(fixture->cache);
    while (!fixture->stop) {
        fixture->failures += !unwinds_exactly(unwinder, &fixture->stacks[fixture->walks % STACKS]);
        fixture->walks++;
    }
    unwinder_free(unwinder);
    return NULL;
}

static void eviction_is_safe_under_walks(void **state)
{
    struct fixture *fixture = *state;
    GThread *threads[WALKERS];
    dso_cache_set_limit(fixture->cache, 1);
    for (size_t i = 0; i < WALKERS; i++)
        threads[i] = g_thread_new("walker", keep_walking, fixture);
    while (stats_of(fixture->cache).evictions < EVICTIONS) {
        for (unsigned before = fixture->walks; fixture->walks == before;)
            g_usleep(100);
        dso_cache_sweep(fixture->cache);
    }
    fixture->stop = true;
    for (size_t i = 0; i < WALKERS; i++)
        g_thread_join(threads[i]);
    assert_int_equal(fixture->failures, 0);
    dso_cache_sweep(fixture->cache);
    assert_int_equal(stats_of(fixture->cache).bytes, 0);
}

static void count_release(void *context)
{
    ++*(int *)context;
}

static struct dso *add(struct dso_cache *cache, const char *path, int *releases)
{
    return dso_cache_add_file(cache, open(path, O_RDONLY), path,
                              (struct dso_origin){.release = count_release, .context = releases});
}

static void a_dso_is_its_file_and_goes_with_its_last_reference(void **state)
{
    struct fixture *fixture = *state;
    uint64_t files = stats_of(fixture->cache).files;
    int releases = 0;
    assert_true(g_file_set_contents("a", "some code", -1, NULL));
    assert_true(g_file_set_contents("b", "some code", -1, NULL));
    struct dso *a = add(fixture->cache, "a", &releases), *b = add(fixture->cache, "b", &releases);
    assert_ptr_not_equal(a, b);
    assert_ptr_equal(add(fixture->cache, "./a", &releases), a);
    assert_null(add(fixture->cache, ".", &releases));
    assert_int_equal(releases, 2);
    assert_false(dso_is_elf(a));

    assert_int_equal(unlink("a"), 0);
    assert_int_equal(truncate("b", 4), 0);
    assert_int_equal(dso_check_file(a), DSO_FILE_DELETED);
    assert_int_equal(dso_check_file(b), DSO_FILE_REWRITTEN);

    dso_unref(a);
    dso_unref(b);
    dso_cache_sweep(fixture->cache);
    assert_int_equal(stats_of(fixture->cache).files, files + 1);
    dso_unref(a);
    dso_cache_sweep(fixture->cache);
    assert_int_equal(releases, 4);
}

static void a_loaded_dso_stays_warm_while_its_file_does(void **state)
{
    struct fixture *fixture = *state;
    int releases = 0;
    assert_true(g_file_set_contents("warm", "some code", -1, NULL));
    struct dso *dso = add(fixture->cache, "warm", &releases);
    dso_load(dso);
    dso_unref(dso);
    dso_cache_sweep(fixture->cache);
    assert_int_equal(releases, 0);
    assert_int_equal(unlink("warm"), 0);
    dso_cache_sweep(fixture->cache);
    assert_int_equal(releases, 1);
}

static void names_count_towards_the_limit(void **state)
{
    struct fixture *fixture = *state;
    struct dso *dso = dso_cache_add_image(fixture->cache, "image", "bytes", 5);
    int frees = 0;
    *dso_lock_names(dso) = (struct dso_names){&frees, 1000, count_release};
    dso_unlock_names(dso);
    dso_cache_set_limit(fixture->cache, 1000);
    dso_cache_sweep(fixture->cache);
    assert_int_equal(stats_of(fixture->cache).bytes, 1000);
    dso_cache_set_limit(fixture->cache, 999);
    dso_cache_sweep(fixture->cache);
    assert_int_equal(frees, 1);
    dso_unref(dso);
}

/* Files in /proc cannot promise not to wait, like those of most stacked file systems. */
static void a_read_that_might_wait_is_left_to_the_loader(void **state)
{
    (void)state;
    int fd = open("/proc/self/comm", O_RDONLY);
    struct file_reader *reader = file_reader_new(fd, 8);
    char text[9] = {0};
    assert_true(file_reader_read(reader, 0, text, 4, false) < 0);
    assert_int_equal(file_reader_read(reader, 0, text, 4, true), 4);
    assert_int_equal(file_reader_read(reader, 4, text + 4, 100, false), 4);
    assert_string_equal(text, "test_dso");
    file_reader_free(reader);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_walk_asks_for_a_load_and_reads_nothing, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(eviction_is_safe_under_walks, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_dso_is_its_file_and_goes_with_its_last_reference, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_loaded_dso_stays_warm_while_its_file_does, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(names_count_towards_the_limit, set_up, tear_down),
        cmocka_unit_test(a_read_that_might_wait_is_left_to_the_loader),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
