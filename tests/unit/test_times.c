#include "tests/unit/unit.h"

#include "profctl/service/times.h"

#define NOW_MS INT64_C(1798887600000) /* Saturday 2027-01-02 12:00:00 CET */

static void check_range(const char *since, const char *until, const char *start, const char *end)
{
    struct time_range range;
    g_autoptr(GError) error = NULL;
    if (!time_range_parse(since, until, NOW_MS, &range, &error))
        fail_msg("%s", error->message);
    g_autofree char *got_start = time_format(range.since_ms);
    g_autofree char *got_end = time_format(range.until_ms);
    assert_string_equal(got_start, start);
    assert_string_equal(got_end, end);
}

static void reads_what_journalctl_reads(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"03:05", "2027-01-02 03:05:00 CET"},
        {" 3:05:30 ", "2027-01-02 03:05:30 CET"},
        {"2027-01-01", "2027-01-01 00:00:00 CET"},
        {"27-01-01 18:17", "2027-01-01 18:17:00 CET"},
        {"2026-07-01 18:17:16.25", "2026-07-01 18:17:16 CEST"},
        {"2026-07-01 18:17:16 CEST", "2026-07-01 18:17:16 CEST"},
        {"Fri 2027-01-01 18:17:16 CET", "2027-01-01 18:17:16 CET"},
        {"2027-01-01T18:17:16Z", "2027-01-01 19:17:16 CET"},
        {"2027-01-01T18:17:16-0500", "2027-01-02 00:17:16 CET"},
        {"2027-01-01 18:17 +02:00", "2027-01-01 17:17:00 CET"},
        {"03:05 UTC", "2027-01-02 04:05:00 CET"},
        {"2027-01-01 UTC", "2027-01-01 01:00:00 CET"},
        {"Jan 02 03:10:07", "2027-01-02 03:10:07 CET"},
        {"today", "2027-01-02 00:00:00 CET"},
        {"Yesterday", "2027-01-01 00:00:00 CET"},
        {"yesterday 23:00", "2027-01-01 23:00:00 CET"},
        {"10m", "2027-01-02 11:50:00 CET"},
        {"90", "2027-01-02 11:58:30 CET"},
        {"-1h30min", "2027-01-02 10:30:00 CET"},
        {"1.5 hours ago", "2027-01-02 10:30:00 CET"},
        {"2 days 3 h ago", "2026-12-31 09:00:00 CET"},
        {"@1798887000", "2027-01-02 11:50:00 CET"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        check_range(cases[i][0], "now", cases[i][1], "2027-01-02 12:00:00 CET");
}

static void a_time_still_to_come_is_yesterdays(G_GNUC_UNUSED void **state)
{
    check_range("23:50", "00:10", "2027-01-01 23:50:00 CET", "2027-01-02 00:10:00 CET");
    check_range("22:00", "23:00", "2027-01-01 22:00:00 CET", "2027-01-01 23:00:00 CET");
    check_range("11:00", "13:00", "2027-01-02 11:00:00 CET", "2027-01-02 13:00:00 CET");
    check_range("13:00", NULL, "2027-01-01 13:00:00 CET", "2027-01-02 12:00:00 CET");
}

static void refuses_the_rest(G_GNUC_UNUSED void **state)
{
    static const char *const cases[] = {
        "",           "soon", "25:00", "2026-02-30", "03:05 Mars", "10 5",       "1e3",
        "10 parsecs", "@",    "@12x",  "99y",        "03:05:00.",  "01/02/2027", "-",
        "tomorrow",   "+5m",  "now",   "1..2h",      "T",          "03:05 pm"};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct time_range range;
        g_autoptr(GError) error = NULL;
        if (time_range_parse(cases[i], NULL, NOW_MS, &range, &error))
            fail_msg("accepted '%s'", cases[i]);
        assert_non_null(error);
    }
}

static void formats_spans(G_GNUC_UNUSED void **state)
{
    static const struct {
        int64_t milliseconds;
        const char *text;
    } cases[] = {{250, "0.25s"}, {60000, "1min"}, {7500000, "2h 5min"}, {90000000, "1d 1h"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = time_format_span(cases[i].milliseconds);
        assert_string_equal(text, cases[i].text);
    }
}

int main(void)
{
    g_setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_what_journalctl_reads),
        cmocka_unit_test(a_time_still_to_come_is_yesterdays),
        cmocka_unit_test(refuses_the_rest),
        cmocka_unit_test(formats_spans),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
