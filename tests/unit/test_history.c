/* The history's thread comes from g_thread_new, so this also runs under ThreadSanitizer. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/service/history.h"
#include "daemon/service/history_codec.h"
#include "proto/profile_totals.h"
#include "proto/protocol.h"

#define WINDOW_MS 10000
#define EPOCH_MS INT64_C(1700000000000)
#define PERIOD_NS 10000000

static const struct history_limits roomy = {INT64_C(1) << 40, 512 << 20, 8 << 20};

struct fixture {
    char directory[16];
    struct history *history;
    GPtrArray *messages; /* of the last query; the conclusion is last */
    bool finished;
};

static void reopen(struct fixture *f)
{
    history_free(f->history);
    f->history = history_new(open(f->directory, O_RDONLY), f->directory);
}

static int set_up(void **state)
{
    struct fixture *f = *state = g_new0(struct fixture, 1);
    g_strlcpy(f->directory, "state.XXXXXX", sizeof f->directory);
    assert_non_null(g_mkdtemp(f->directory));
    f->messages = g_ptr_array_new_with_free_func((GDestroyNotify)json_delete);
    reopen(f);
    return 0;
}

static int tear_down(void **state)
{
    g_autofree struct fixture *f = *state;
    history_free(f->history);
    g_ptr_array_unref(f->messages);
    return 0;
}

/* Window `seq` has `stacks` random stacks of `variety`, each counted once or more. */
static struct profile *make_window(uint64_t seq, int stacks, int variety)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seq);
    struct profile *window = profile_new();
    int64_t start_ms = EPOCH_MS + (int64_t)seq * WINDOW_MS;
    profile_add_window(window, &(struct profile_window){.seq = seq,
                                                        .start_ms = start_ms,
                                                        .end_ms = start_ms + WINDOW_MS,
                                                        .period_ns = PERIOD_NS,
                                                        .lost = seq % 3});
    for (int i = 0; i < stacks; i++) {
        int which = g_rand_int_range(random, 0, variety);
        struct profile_stack stack = {0};
        for (int rest = which + 1; rest; rest /= 10) {
            g_autofree char *name = g_strdup_printf("f%d", rest);
            struct profile_frame frame = {.address = g_rand_int(random),
                                          .name = profile_add_string(window, name),
                                          .kind = rest % 3};
            stack.node = profile_add_node(window, stack.node, profile_add_frame(window, &frame));
        }
        struct profile_task task = {.pid = 100 + i % 2};
        task.labels[LABEL_UNIT] = profile_add_string(window, i % 2 ? "a.service" : "b.service");
        stack.task = profile_add_task(window, &task);
        stack.incomplete = which % 7 ? 0 : profile_add_string(window, "stack-cut");
        profile_count(window, profile_add_stack(window, &stack), 1);
    }
    return window;
}

static void on_step(const struct history_step *step, void *data)
{
    struct fixture *f = data;
    assert_null(step->error);
    g_auto(GStrv) lines = g_strsplit(step->lines->str, "\n", 0);
    for (char **line = lines; *line && **line; line++)
        g_ptr_array_add(f->messages, json_loads(*line, 0, NULL));
    f->finished = step->caught_up;
    if (f->finished)
        g_ptr_array_add(f->messages, history_query_conclude(step->query));
}

/* Returns the conclusion. */
static json_t *ask(struct fixture *f, struct history_selection selection)
{
    selection.until_ms = selection.until_ms ? selection.until_ms : INT64_MAX;
    g_ptr_array_set_size(f->messages, 0);
    struct history_reader *reader = history_reader_new(f->history, &selection, on_step, f);
    for (f->finished = false; !f->finished; g_main_context_iteration(NULL, true))
        history_reader_continue(reader);
    history_reader_free(reader);
    return f->messages->pdata[f->messages->len - 1];
}

static json_int_t member(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static uint64_t windows_handled(const struct fixture *f)
{
    struct history_state state = history_read_state(f->history);
    return state.stored + state.failed;
}

static void store(struct fixture *f, struct profile *window, const struct history_limits *limits)
{
    uint64_t before = windows_handled(f);
    assert_true(history_append(f->history, window, limits));
    while (windows_handled(f) == before)
        g_main_context_iteration(NULL, true);
}

static json_t *by_stack(json_t *message)
{
    json_t *stacks = json_object(), *list = json_object_get(message, "stacks");
    for (size_t i = 0; i < json_array_size(list); i++) {
        g_autofree char *key = json_dumps(json_array_get(list, i), 0);
        json_object_set_new(stacks, key, json_true());
    }
    json_object_set_new(message, "stacks", stacks);
    return message;
}

static void gives_back_what_was_streamed(void **state)
{
    struct fixture *f = *state;
    struct history_limits small_segments = roomy;
    small_segments.dictionary_bytes = 40000;
    for (uint64_t seq = 1; seq <= 20; seq++) {
        store(f, make_window(seq, seq == 5 ? 0 : 100, 1000), &small_segments);
        if (seq == 12)
            reopen(f);
    }
    reopen(f);
    assert_int_equal(history_last_seq(f->history, PROFILE_CPU), 20);
    assert_int_equal(history_last_seq(f->history, PROFILE_OFF_CPU), 0);

    ask(f, (struct history_selection){.after = 2});
    assert_int_equal(f->messages->len, 19);
    for (uint64_t seq = 3; seq <= 20; seq++) {
        g_autoptr(Profile) window = make_window(seq, seq == 5 ? 0 : 100, 1000);
        json_auto_t *streamed = profile_window_to_json(window, 0, NULL, WINDOW_FOLDED);
        assert_true(json_equal(by_stack(streamed), by_stack(f->messages->pdata[seq - 3])));
    }
}

static void joins_by_period_and_reports_gaps(void **state)
{
    struct fixture *f = *state;
    for (uint64_t seq = 1; seq <= 9; seq += seq == 4 ? 3 : 1) {
        struct profile *window = make_window(seq, 100, 50);
        profile_last_window(window)->period_ns *= seq == 3 ? 4 : 1;
        store(f, window, &roomy);
    }
    json_t *done = ask(f, (struct history_selection){.since_ms = EPOCH_MS + 2 * WINDOW_MS + 1,
                                                     .until_ms = EPOCH_MS + 9 * WINDOW_MS,
                                                     .filter.unit = (char[]){"a"},
                                                     .max_windows = 1,
                                                     .max_bytes = 1 << 20});
    g_autofree char *covered = json_dumps(json_object_get(done, "covered"), JSON_COMPACT);
    assert_string_equal(covered, "[{\"start_ms\":1700000020000,\"end_ms\":1700000050000},"
                                 "{\"start_ms\":1700000070000,\"end_ms\":1700000090000}]");
    g_autoptr(Profile) joined = profile_from_json(f->messages->pdata[0], NULL);
    assert_int_equal(profile_sizes(joined).windows, 2);
    assert_int_equal(profile_summarize(joined).total, 50 * (1 + 4 + 1 + 1 + 1));

    ask(f, (struct history_selection){.max_windows = 1, .max_bytes = 1000});
    assert_int_equal(f->messages->len - 1, 7);

    json_t *refusal = ask(f, (struct history_selection){.filter.unit = (char[]){"nginx"}});
    assert_non_null(
        strstr(json_string_value(json_object_get(refusal, "message")), "a.service, b.service"));
    assert_int_equal(
        json_array_size(json_object_get(
            ask(f, (struct history_selection){.filter.kind = PROFILE_OFF_CPU}), "covered")),
        0);
}

static void keeps_within_age_and_size(void **state)
{
    struct fixture *f = *state;
    struct history_limits limits = {INT64_C(1) << 40, 1 << 20, 8 << 20};
    uint64_t seq = 1;
    for (; seq <= 60; seq++) {
        store(f, make_window(seq, 1000, 10000000), &limits);
        assert_in_range(history_read_state(f->history).bytes, 1, limits.max_bytes);
    }
    assert_int_equal(member(ask(f, (struct history_selection){0}), "damaged_windows"), 0);
    assert_in_range(f->messages->len, 10, 50);
    assert_int_equal(member(f->messages->pdata[f->messages->len - 2], "seq"), 60);

    limits.max_age_ms = 3 * WINDOW_MS - 1;
    store(f, make_window(seq, 10, 10), &limits);
    ask(f, (struct history_selection){0});
    assert_int_equal(f->messages->len - 1, 3);
}

static void outlives_a_leap_of_the_clock_by_one_term(void **state)
{
    struct fixture *f = *state;
    struct history_limits limits = roomy;
    const uint64_t year = UINT64_C(365) * 86400000 / WINDOW_MS;
    limits.max_age_ms = 5 * WINDOW_MS - 1;

    for (uint64_t i = 1; i <= 9; i++) {
        store(f, make_window(i <= 3 ? i : year + i, 10, 10), &limits);
        ask(f, (struct history_selection){0});
        assert_int_equal(f->messages->len - 1, MIN(i, 5));
    }
}

static void run_sql(const struct fixture *f, const char *sql)
{
    int fd = open(f->directory, O_RDONLY);
    struct history_db *db = history_db_open(fd, f->directory, NULL);
    history_db_run(db, "%s", sql);
    assert_true(history_db_check(db, NULL));
    history_db_close(db);
    close(fd);
}

static void a_damaged_window_is_a_counted_gap(void **state)
{
    struct fixture *f = *state;
    for (uint64_t seq = 1; seq <= 3; seq++)
        store(f, make_window(seq, 100, 50), &roomy);
    run_sql(f, "UPDATE counts SET data = substr(data, 1, 20) || x'55' || substr(data, 22)"
               " WHERE window = 2");
    json_t *done = ask(f, (struct history_selection){0});
    assert_int_equal(member(done, "damaged_windows"), 1);
    assert_int_equal(json_array_size(json_object_get(done, "covered")), 2);
}

static void a_newer_format_is_left_alone(void **state)
{
    struct fixture *f = *state;
    run_sql(f, "PRAGMA user_version = 2");
    store(f, make_window(1, 1, 1), &roomy);
    assert_non_null(strstr(history_read_state(f->history).problem, "version 2"));
    assert_false(history_read_state(f->history).has_damaged_file);
}

static void counts_keep_their_fractions(G_GNUC_UNUSED void **state)
{
    const struct profile_entry entries[] = {{1, 0.25}, {7, 3}, {900, 0x1p60}};
    g_autoptr(GArray) array = g_array_new(false, false, sizeof *entries);
    g_autoptr(GBytes) blob = counts_encode(g_array_append_vals(array, entries, 3));
    assert_false(counts_decode(g_bytes_get_data(blob, NULL), g_bytes_get_size(blob), 900, array));
    assert_true(counts_decode(g_bytes_get_data(blob, NULL), g_bytes_get_size(blob), 901, array));
    for (size_t i = 0; i < G_N_ELEMENTS(entries); i++) {
        assert_int_equal(g_array_index(array, struct profile_entry, i).stack, entries[i].stack);
        assert_true(g_array_index(array, struct profile_entry, i).count == entries[i].count);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(gives_back_what_was_streamed, set_up, tear_down),
        cmocka_unit_test_setup_teardown(joins_by_period_and_reports_gaps, set_up, tear_down),
        cmocka_unit_test_setup_teardown(keeps_within_age_and_size, set_up, tear_down),
        cmocka_unit_test_setup_teardown(outlives_a_leap_of_the_clock_by_one_term, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_damaged_window_is_a_counted_gap, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_newer_format_is_left_alone, set_up, tear_down),
        cmocka_unit_test(counts_keep_their_fractions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
