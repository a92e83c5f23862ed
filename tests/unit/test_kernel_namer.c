#include "tests/unit/unit.h"

#include <glib.h>
#include <string.h>

#include "collectors/descriptor.h"
#include "unwind/symbols/names.h"

#define CORE                                                                                       \
    "ffffffff81000000 T _stext\n"                                                                  \
    "ffffffff81000100 T __sched_text_start\n"                                                      \
    "ffffffff81000100 T schedule\n"                                                                \
    "ffffffff81000100 t schedule_alias\n"                                                          \
    "ffffffff81000200 t walk.isra.0\n"                                                             \
    "ffffffff81000300 T _etext\n"                                                                  \
    "ffffffff82000000 D jiffies\n"

struct kernel {
    const char *kallsyms;
    int opened;
    bool visible;
    char name[64];
};

static int open_kallsyms(void *context)
{
    struct kernel *kernel = context;

    kernel->opened++;
    return descriptor_holding(kernel->kallsyms, strlen(kernel->kallsyms));
}

static void receive(size_t index, const struct source_name *names, size_t depth, void *context)
{
    struct kernel *kernel = context;

    assert_true(index == 0 && depth == 1);
    g_strlcpy(kernel->name, names->function, sizeof kernel->name);
}

static const char *name(struct kernel_namer *namer, struct kernel *kernel, uint64_t address)
{
    kernel->visible = kernel_namer_name(namer, &address, 1, receive, kernel);
    return kernel->name;
}

static void own_code_is_read_once(void **state)
{
    struct kernel kernel = {.kallsyms = CORE};
    struct kernel_namer *namer = kernel_namer_new(open_kallsyms, &kernel);

    (void)state;
    assert_string_equal(name(namer, &kernel, 0xffffffff81000100), "schedule");
    assert_string_equal(name(namer, &kernel, 0xffffffff810002ff), "walk");
    assert_true(kernel.visible);
    assert_int_equal(kernel.opened, 1);
    assert_string_equal(name(namer, &kernel, 0xffffffff81000310), UNKNOWN_KERNEL_NAME);
    kernel_namer_free(namer);
}

static void loaded_code_comes_and_goes(void **state)
{
    struct kernel kernel = {.kallsyms = CORE};
    struct kernel_namer *namer = kernel_namer_new(open_kallsyms, &kernel);

    (void)state;
    assert_string_equal(name(namer, &kernel, 0xffffffffc0000010), UNKNOWN_KERNEL_NAME);
    kernel.kallsyms = CORE "ffffffffc0000100 d table\t[first]\n"
                           "ffffffffc0000000 t first_read\t[first]\n";
    assert_string_equal(name(namer, &kernel, 0xffffffffc0000010), "first_read");
    assert_string_equal(name(namer, &kernel, 0xffffffffc0000110), UNKNOWN_KERNEL_NAME);
    kernel.kallsyms = CORE "ffffffffc0000000 t bpf_prog_12ab_second\t[bpf]\n";
    assert_string_equal(name(namer, &kernel, 0xffffffffc0000010), "bpf_prog_12ab_second");
    assert_string_equal(name(namer, &kernel, 0xffffffffc1000000), UNKNOWN_KERNEL_NAME);
    kernel_namer_free(namer);
}

static void hidden_addresses_are_reported(void **state)
{
    struct kernel kernel = {.kallsyms = "0000000000000000 T _stext\n0000000000000000 T schedule\n"};
    struct kernel_namer *namer = kernel_namer_new(open_kallsyms, &kernel);

    (void)state;
    assert_string_equal(name(namer, &kernel, 0xffffffff81000100), UNKNOWN_KERNEL_NAME);
    assert_false(kernel.visible);
    kernel_namer_free(namer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(own_code_is_read_once),
        cmocka_unit_test(loaded_code_comes_and_goes),
        cmocka_unit_test(hidden_addresses_are_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
