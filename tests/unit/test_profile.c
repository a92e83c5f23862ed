#include "tests/unit/unit.h"

#include <string.h>

#include "proto/profile_json.h"
#include "proto/profile_merge.h"
#include "proto/profile_totals.h"

static uint32_t add_task(struct profile *profile, uint32_t pid, enum profile_label label,
                         const char *value)
{
    struct profile_task task = {.pid = pid};
    task.labels[LABEL_COMM] = profile_add_string(profile, "app");
    task.labels[label] = profile_add_string(profile, value);
    return profile_add_task(profile, &task);
}

static uint32_t add_call(struct profile *profile, uint32_t caller, const char *name,
                         enum frame_kind kind, uint64_t address)
{
    struct profile_object object = {profile_add_string(profile, "/bin/app"),
                                    profile_add_string(profile, "abcd")};
    struct profile_frame frame = {.address = address,
                                  .object = profile_add_object(profile, &object),
                                  .name = profile_add_string(profile, name),
                                  .kind = kind};
    return profile_add_node(profile, caller, profile_add_frame(profile, &frame));
}

static void count(struct profile *profile, uint32_t node, uint32_t task, const char *incomplete,
                  double samples)
{
    struct profile_stack stack = {node, task, profile_add_string(profile, incomplete)};
    profile_count(profile, profile_add_stack(profile, &stack), samples);
}

static struct profile *example(int64_t start_ms, uint64_t period_ns)
{
    struct profile *profile = profile_new();
    profile_add_window(profile, &(struct profile_window){.start_ms = start_ms,
                                                         .end_ms = start_ms + 1000,
                                                         .period_ns = period_ns,
                                                         .lost = 1});
    uint32_t web = add_task(profile, 7, LABEL_UNIT, "web.service");
    uint32_t db = add_task(profile, 8, LABEL_UNIT, "db.service");
    uint32_t root = add_call(profile, 0, "main", FRAME_USER, 0x10);
    count(profile, add_call(profile, root, "work", FRAME_USER, 0x20), web, NULL, 2);
    count(profile, add_call(profile, root, "work", FRAME_USER, 0x24), web, NULL, 3);
    count(profile, add_call(profile, 0, "a;b\n\xff\x1b", FRAME_JIT, 0), db, "no-rule", 1);
    count(profile, add_call(profile, 0, "kthread", FRAME_KERNEL, UINT64_MAX), db, NULL, 4);
    return profile;
}

static void assert_json(json_t *json, const char *expected)
{
    g_autofree char *text = json_dumps(json, JSON_COMPACT);
    assert_string_equal(text, expected);
}

static void folded_window_has_an_entry_for_each_text_and_pid(void **state G_GNUC_UNUSED)
{
    g_autoptr(Profile) profile = example(1000, 100);
    json_auto_t *json = profile_window_to_json(profile, 0, NULL, WINDOW_FOLDED);
    json_t *stacks = json_object_get(json, "stacks");
    assert_int_equal(json_integer_value(json_object_get(json, "samples")), 10);
    assert_int_equal(json_array_size(stacks), 3);
    assert_json(json_array_get(stacks, 0), "{\"stack\":\"app;main;work\",\"count\":5,\"pid\":7,"
                                           "\"comm\":\"app\",\"unit\":\"web.service\"}");
    assert_string_equal(json_string_value(json_object_get(json_array_get(stacks, 1), "stack")),
                        "app;[incomplete:no-rule];a:b?\xef\xbf\xbd?_[j]");
}

static void filtered_window_holds_nothing_of_other_tasks(void **state G_GNUC_UNUSED)
{
    g_autoptr(Profile) profile = example(1000, 100);
    json_auto_t *json =
        profile_window_to_json(profile, 0, &(struct filter){.pid = 7}, WINDOW_DETAIL);
    g_autofree char *text = json_dumps(json, 0);
    assert_non_null(strstr(text, "web.service"));
    assert_null(strstr(text, "db.service"));
    assert_null(strstr(text, "kthread"));
}

static void detail_and_saved_forms_read_back(void **state G_GNUC_UNUSED)
{
    g_autoptr(Profile) profile = example(1000, 100);
    json_auto_t *window = profile_window_to_json(profile, 0, NULL, WINDOW_DETAIL);
    g_autoptr(Profile) received = profile_from_json(window, NULL);
    json_auto_t *saved = profile_to_json(received);
    g_autoptr(Profile) opened = profile_from_json(saved, NULL);
    json_auto_t *again = profile_to_json(opened);
    assert_true(json_equal(saved, again));
    assert_true(profile_get_frame(opened, profile_sizes(opened).frames - 1)->address == UINT64_MAX);

    json_auto_t *before = profile_window_to_json(profile, 0, NULL, WINDOW_FOLDED);
    json_auto_t *after = profile_window_to_json(opened, 0, NULL, WINDOW_FOLDED);
    assert_true(json_equal(before, after));
}

static void damaged_json_is_refused_or_safe(void **state G_GNUC_UNUSED)
{
    g_autoptr(Profile) profile = example(1000, 100);
    json_auto_t *saved = profile_to_json(profile);
    g_autofree char *text = json_dumps(saved, JSON_COMPACT);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int refused = 0;
    for (int i = 0; i < 5000; i++) {
        g_autofree char *damaged = g_strdup(text);
        damaged[g_rand_int(random) % strlen(text)] = "0129 ,-.e"[g_rand_int(random) % 9];
        json_auto_t *json = json_loads(damaged, 0, NULL);
        g_autoptr(GError) error = NULL;
        g_autoptr(Profile) read = profile_from_json(json, &error);
        assert_true(!read != !error);
        if (read)
            json_decref(profile_window_to_json(read, 0, NULL, WINDOW_FOLDED));
        refused += json && !read;
    }
    assert_true(refused > 500);
}

static void merging_weights_by_period(void **state G_GNUC_UNUSED)
{
    g_autoptr(Profile) merged = example(1000, 100);
    g_autoptr(Profile) slower = example(5000, 300);
    assert_true(profile_merge(merged, slower, NULL, NULL));
    for (uint32_t windows = 2; windows > 0; windows--) {
        profile_limit_windows(merged, windows);
        struct profile_summary summary = profile_summarize(merged);
        assert_int_equal(profile_sizes(merged).windows, windows);
        assert_int_equal(summary.period_ns, 100);
        assert_int_equal(summary.covered_ms, windows == 2 ? 2000 : 5000);
        assert_int_equal(summary.lost, 2);
        assert_true(summary.whole == 20 && summary.incomplete == 4 && summary.kernel_only == 16);
    }
}

static void kinds_stay_apart(void **state G_GNUC_UNUSED)
{
    g_autoptr(Profile) cpu = example(1000, 100);
    g_autoptr(Profile) wall = example(1000, PROFILE_MICROSECOND_NS);
    profile_info(wall)->kind = PROFILE_WALL;
    assert_false(profile_merge(cpu, wall, NULL, NULL));
    assert_true(profile_merge(cpu, wall, &(struct filter){.has_kind = true}, NULL));
    assert_int_equal(profile_sizes(cpu).windows, 1);
}

static void filters_match_as_people_type_them(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *filter, *value;
        enum profile_label label;
        bool matches;
    } cases[] = {
        {"{\"unit\":\"web\"}", "web.service", LABEL_UNIT, true},
        {"{\"unit\":\"web\"}", "web2.service", LABEL_UNIT, false},
        {"{\"unit\":\"getty@*\"}", "getty@tty1.service", LABEL_UNIT, true},
        {"{\"comm\":\"systemd-journald\"}", "systemd-journal", LABEL_COMM, true},
        {"{\"comm\":\"apple\"}", "app", LABEL_COMM, false},
        {"{\"cgroup\":\"/sys/fs/cgroup/a/\"}", "/a/b", LABEL_CGROUP, true},
        {"{\"cgroup\":\"a\"}", "/a", LABEL_CGROUP, true},
        {"{\"cgroup\":\"/\"}", "/", LABEL_CGROUP, true},
        {"{\"cgroup\":\"/a\"}", "/ab", LABEL_CGROUP, false},
        {"{\"container\":\"3f2a\"}", "3f2a99", LABEL_CONTAINER, true},
        {"{\"container\":\"db\"}", "db", LABEL_CONTAINER_NAME, true},
        {"{\"pod\":\"prod/api\"}", "api", LABEL_POD, false},
        {"{\"pod\":\"api\",\"pid\":7}", "api", LABEL_POD, true},
        {"{\"pod\":\"api\",\"pid\":8}", "api", LABEL_POD, false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Profile) profile = profile_new();
        json_auto_t *json = json_loads(cases[i].filter, 0, NULL);
        struct filter filter;
        assert_true(filter_from_json(json, &filter, NULL));
        uint32_t task = add_task(profile, 7, cases[i].label, cases[i].value);
        if (filter_matches(&filter, profile, task) != cases[i].matches)
            fail_msg("%s against %s", cases[i].filter, cases[i].value);
        json_auto_t *again = filter_to_json(&filter);
        assert_true(json_equal(json, again));
        filter_clear(&filter);
    }
}

static void bad_filters_are_refused(void **state G_GNUC_UNUSED)
{
    const char *cases[] = {"[]", "{\"pid\":\"7\"}", "{\"unit\":3}", "{\"kind\":\"x\"}",
                           "{\"a\":1}"};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        json_auto_t *json = json_loads(cases[i], 0, NULL);
        struct filter filter;
        assert_false(filter_from_json(json, &filter, NULL));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folded_window_has_an_entry_for_each_text_and_pid),
        cmocka_unit_test(filtered_window_holds_nothing_of_other_tasks),
        cmocka_unit_test(detail_and_saved_forms_read_back),
        cmocka_unit_test(damaged_json_is_refused_or_safe),
        cmocka_unit_test(merging_weights_by_period),
        cmocka_unit_test(kinds_stay_apart),
        cmocka_unit_test(filters_match_as_people_type_them),
        cmocka_unit_test(bad_filters_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
