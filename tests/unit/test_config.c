#include "tests/unit/unit.h"

#include <string.h>

#include "daemon/service/config.h"

static void write_file(const char *text)
{
    assert_true(g_file_set_contents("test.conf", text, -1, NULL));
}

static struct config *load(const char *text, const char *options, GError **error)
{
    write_file(text);
    g_autofree char *line = g_strconcat("profd --config test.conf ", options, NULL);
    g_auto(GStrv) argv = g_strsplit(g_strchomp(line), " ", 0);
    return config_load(argv, error);
}

static void has_the_documented_defaults(G_GNUC_UNUSED void **state)
{
    g_autoptr(Config) config = load("", "", NULL);
    assert_int_equal(config->frequency, 99);
    assert_int_equal(config->interval_ms, 10000);
    assert_int_equal(config->history_max_age_ms, 7 * 86400000);
    assert_int_equal(config->history_max_bytes, 512 << 20);
    assert_string_equal(config->socket, "/run/profd/profd.sock");
    assert_true(config->continuous && config->history && config->bpf && !config->off_cpu);
    assert_null(config->cgroup);
    assert_int_equal(config->private_fd, -1);
}

static void reads_a_file_as_people_save_it(G_GNUC_UNUSED void **state)
{
    g_autoptr(Config) config = load("\uFEFF# Our settings\r\n\r\n"
                                    "  Frequency\t=\t49 Hz  # it's enough\r\n"
                                    "history_max_size = \"1.5 GiB\"\r\n"
                                    "; old\r\ninterval\u00A0=\u00A05s\r\n"
                                    "cgroup = /sys/fs/cgroup/a\\x2db.slice\r\n"
                                    "state-dir='/srv/my #1 profiles'\r\n"
                                    "attach = Off\r\n"
                                    "cpu-limit = 0.5 %",
                                    "", NULL);
    assert_non_null(config);
    assert_int_equal(config->frequency, 49);
    assert_int_equal(config->history_max_bytes, 3 << 29);
    assert_string_equal(config->cgroup, "/sys/fs/cgroup/a\\x2db.slice");
    assert_string_equal(config->state_dir, "/srv/my #1 profiles");
    assert_int_equal(config->attach, ATTACH_NO);
    assert_float_equal(config->cpu_limit, 0.005, 1e-9);
}

static void the_command_line_wins(G_GNUC_UNUSED void **state)
{
    g_autoptr(Config) config = load("frequency = 49\ninterval = 5s", "-F 199 --no-bpf", NULL);
    assert_int_equal(config->frequency, 199);
    assert_int_equal(config->interval_ms, 5000);
    assert_false(config->bpf);
}

static void a_private_daemon_reads_no_file(G_GNUC_UNUSED void **state)
{
    g_autoptr(Config) config = load("nonsense", "--private 3", NULL);
    assert_int_equal(config->private_fd, 3);
    assert_false(config->continuous || config->history);
}

static void names_the_line_and_the_mistake(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"\n\nfrequncy = 9", "test.conf:3: unknown setting \"frequncy\""},
        {"frequency 9", "test.conf:1: expected NAME = VALUE"},
        {"frequency = 0", "frequency: 0 is not between 1 and 100000"},
        {"frequency = -5", "not a whole number"},
        {"frequency = 9.5", "not a whole number"},
        {"frequency = 1,000", "not a whole number"},
        {"frequency =", "not a whole number"},
        {"#\nhistory = maybe", "test.conf:2: history: \"maybe\" is neither yes nor no"},
        {"history = no\nhistory = yes", "test.conf:2: history is already set on line 1"},
        {"[profd]", "no sections"},
        {"interval = soon", "not a duration"},
        {"history-max-size = 512", "is not between 1.0"},
        {"cpu-limit = 0.5", "not a percentage"},
        {"state-dir = here", "not an absolute path"},
        {"socket =", "a value is needed"},
        {"socket = \"/run/x", "a quote is not closed"},
        {"attach = yes", "not one of: no own any"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(load(cases[i][0], "", &error));
        if (!strstr(error->message, cases[i][1]))
            fail_msg("'%s' gave: %s", cases[i][0], error->message);
    }
}

static void a_reload_takes_what_it_can_or_nothing(G_GNUC_UNUSED void **state)
{
    char *argv[] = {(char[]){"profd"}, (char[]){"--config=test.conf"}, NULL};
    g_autoptr(GString) unchanged = g_string_new(NULL);
    write_file("interval = 5s");
    g_autoptr(Config) config = config_load(argv, NULL);

    write_file("frequency = 200\nnonsense");
    assert_false(config_reload(config, unchanged, NULL));
    assert_int_equal(config->frequency, 99);

    write_file("frequency = 200\nstate-dir = /srv\nkubelet-log-dir = /logs\nbpf = no");
    assert_true(config_reload(config, unchanged, NULL));
    assert_int_equal(config->frequency, 200);
    assert_int_equal(config->interval_ms, 10000);
    assert_string_equal(config->kubelet_log_dir, "/logs");
    assert_string_equal(config->state_dir, DEFAULT_STATE_DIR);
    assert_string_equal(unchanged->str, "bpf, state-dir");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(has_the_documented_defaults),
        cmocka_unit_test(reads_a_file_as_people_save_it),
        cmocka_unit_test(the_command_line_wins),
        cmocka_unit_test(a_private_daemon_reads_no_file),
        cmocka_unit_test(names_the_line_and_the_mistake),
        cmocka_unit_test(a_reload_takes_what_it_can_or_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
