#include "tests/unit/unit.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "unwind/symbols/jit_file.h"

struct runtime {
    int fd;
    struct jit_file *file;
    char name[2048];
};

static struct runtime start(enum jit_format format)
{
    int fd = memfd_create("jit", 0);

    return (struct runtime){.fd = fd, .file = jit_file_new(fd, format, 0)};
}

static void put(const struct runtime *runtime, const void *bytes, size_t size)
{
    assert_int_equal(write(runtime->fd, bytes, size), size);
}

static void print(const struct runtime *runtime, const char *text)
{
    put(runtime, text, strlen(text));
}

/* A moment that is apart from what comes before it and after it. */
static uint64_t moment(void)
{
    g_usleep(50);
    uint64_t now_ns = g_get_monotonic_time() * 1000;
    g_usleep(50);
    return now_ns;
}

static void receive(size_t index, const struct source_name *names, size_t depth, void *context)
{
    struct runtime *runtime = context;

    assert_true(index == 0 && depth == 1);
    g_strlcpy(runtime->name, names->function ? names->function : "in doubt", sizeof runtime->name);
}

static const char *name(struct runtime *runtime, uint64_t address, uint64_t time_ns)
{
    runtime->name[0] = '\0';
    jit_file_name(runtime->file, &(struct jit_sample){address, {time_ns, time_ns}, false}, 1,
                  receive, runtime);
    return runtime->name;
}

static void a_map_is_read_as_it_grows(void **state)
{
    struct runtime runtime = start(JIT_PERF_MAP);
    g_autofree char *endless = g_strnfill(200000, '7');

    (void)state;
    print(&runtime, "\xef\xbb\xbf"
                    "0x1000 0x10 int A.run(int, long)\r\nnonsense\n\n2000 10 sec");
    assert_string_equal(name(&runtime, 0x100f, moment()), "int A.run(int, long)");
    assert_string_equal(name(&runtime, 0x1010, moment()), "");
    assert_string_equal(name(&runtime, 0x2000, moment()), "");
    print(&runtime, "ond\n");
    print(&runtime, endless);
    print(&runtime, " 10 not a line\n3000\t10\t_Z5thirdv\n");
    assert_string_equal(name(&runtime, 0x2000, moment()), "second");
    assert_string_equal(name(&runtime, 0x3000, moment()), "third");
    jit_file_free(runtime.file);
}

static void a_reused_address_is_named_by_time_or_not_at_all(void **state)
{
    struct runtime runtime = start(JIT_PERF_MAP);

    (void)state;
    print(&runtime, "1000 10 first\n");
    jit_file_update(runtime.file);
    uint64_t early = moment();
    jit_file_update(runtime.file);
    uint64_t doubtful = moment();
    print(&runtime, "1000 20 second\n");
    jit_file_update(runtime.file);

    assert_string_equal(name(&runtime, 0x1008, early), "first");
    assert_string_equal(name(&runtime, 0x1008, doubtful), "in doubt");
    assert_string_equal(name(&runtime, 0x1008, moment()), "second");
    jit_file_free(runtime.file);
}

static void a_map_may_be_written_anew(void **state)
{
    struct runtime runtime = start(JIT_PERF_MAP);

    (void)state;
    print(&runtime, "1000 10 first\n");
    assert_string_equal(name(&runtime, 0x1000, moment()), "first");
    assert_int_equal(lseek(runtime.fd, 0, SEEK_SET), 0);
    print(&runtime, "2000 10 second\n3000 10 third\n");
    assert_string_equal(name(&runtime, 0x2000, moment()), "second");
    assert_string_equal(name(&runtime, 0x1000, moment()), "");
    jit_file_free(runtime.file);
}

static void put_record(const struct runtime *runtime, uint32_t type, uint64_t time_ns,
                       const uint64_t *fields, size_t count, const char *text)
{
    uint32_t header[] = {type, 16 + count * 8 + strlen(text) + 1};

    put(runtime, header, sizeof header);
    put(runtime, &time_ns, sizeof time_ns);
    put(runtime, fields, count * 8);
    put(runtime, text, strlen(text) + 1);
}

static void a_dump_has_exact_times(void **state)
{
    struct runtime runtime = start(JIT_DUMP);
    const uint32_t header[10] = {0x4a695444, 1, sizeof header};

    (void)state;
    put(&runtime, header, sizeof header);
    put_record(&runtime, 0, 100, (uint64_t[]){0, 0x1000, 0x1000, 16, 1}, 5, "first");
    put_record(&runtime, 2, 150, (uint64_t[]){0x1000, 0}, 2, "lines");
    put_record(&runtime, 0, 200, (uint64_t[]){0, 0x1000, 0x1000, 16, 2}, 5, "second");
    put_record(&runtime, 1, 300, (uint64_t[]){0, 0x2000, 0x1000, 0x2000, 16, 2}, 6, "");
    put(&runtime, (uint32_t[8]){0}, 32);

    assert_string_equal(name(&runtime, 0x1008, 199), "first");
    assert_string_equal(name(&runtime, 0x1008, 200), "second");
    assert_string_equal(name(&runtime, 0x2008, 300), "second");
    jit_file_free(runtime.file);
}

static void the_log_is_bounded_and_keeps_what_is_sampled(void **state)
{
    g_autoptr(GArray) log = g_array_new(false, false, sizeof(struct jit_block));
    const struct jit_sample samples[] = {
        {0, {1, 1}, false}, {16, {1, 1}, false}, {32, {1, 1}, false}, {32, {9, 9}, false}};
    struct jit_candidates found[G_N_ELEMENTS(samples)];

    (void)state;
    for (uint64_t i = 0; i < 2 * JIT_LOG_MAX_BLOCKS; i++) {
        jit_log_add(log, &(struct jit_block){.start = i * 16, .size = 16, .record = i});
        if (i == 0)
            jit_log_find(log, samples, 1, found);
        if (i == 3) {
            jit_log_add(log, &(struct jit_block){.start = 32, .size = 16, .made = {5, 5}});
            jit_log_find(log, samples + 3, 1, found);
        }
        assert_true(log->len <= JIT_LOG_MAX_BLOCKS);
    }
    jit_log_find(log, samples, G_N_ELEMENTS(samples), found);
    assert_int_equal(found[0].count, 1);
    assert_int_equal(found[1].count, 0);
    assert_int_equal(found[2].count, 0); /* and not the block that came after it */
    assert_int_equal(found[3].count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_is_read_as_it_grows),
        cmocka_unit_test(a_reused_address_is_named_by_time_or_not_at_all),
        cmocka_unit_test(a_map_may_be_written_anew),
        cmocka_unit_test(a_dump_has_exact_times),
        cmocka_unit_test(the_log_is_bounded_and_keeps_what_is_sampled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
