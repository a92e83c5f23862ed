#include "profctl/service/times.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#define DAY_MS INT64_C(86400000)
#define LAST_MS 253402214400e3 /* where GDateTime ends */

/* The units of systemd.time(7). */
static const struct {
    const char *names;
    double milliseconds;
} units[] = {
    {" ms msec ", 1},
    {" s sec secs second seconds ", 1e3},
    {" m min mins minute minutes ", 60e3},
    {" h hr hrs hour hours ", 3600e3},
    {" d day days ", 86400e3},
    {" w week weeks ", 7 * 86400e3},
    {" M month months ", 2629800e3},
    {" y year years ", 31557600e3},
};

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " ");
}

/* Returns the end of the number, or NULL if there is none. */
static const char *read_number(const char *text, double *number)
{
    size_t length = strspn(text, "0123456789.");
    char *end;
    *number = g_ascii_strtod(text, &end);
    return length && end == text + length ? end : NULL;
}

/* "90", "1h30min", "2 hours 5 minutes" */
static bool parse_span(const char *text, double *span_ms)
{
    *span_ms = 0;
    do {
        double number;
        if (!(text = read_number(skip_spaces(text), &number)))
            return false;
        text = skip_spaces(text);
        int length = 0;
        while (g_ascii_isalpha(text[length]))
            length++;
        g_autofree char *word = length ? g_strdup_printf(" %.*s ", length, text) : g_strdup(" s ");
        size_t i = 0;
        while (i < G_N_ELEMENTS(units) && !strstr(units[i].names, word))
            i++;
        if (i == G_N_ELEMENTS(units) || (!length && *text))
            return false;
        *span_ms += number * units[i].milliseconds;
        text = skip_spaces(text + length);
    } while (*text);
    return true;
}

static bool parse_relative(const char *text, int64_t now_ms, double *time_ms)
{
    double number;
    if (g_ascii_strcasecmp(text, "now") == 0) {
        *time_ms = (double)now_ms;
        return true;
    }
    if (*text == '@') {
        const char *end = read_number(text + 1, &number);
        *time_ms = number * 1000 + 0.5;
        return end && !*end;
    }
    g_autofree char *span = g_strdup(text + (*text == '-' || *text == '+'));
    if (g_str_has_suffix(span, " ago"))
        *strrchr(span, ' ') = '\0';
    if (!parse_span(span, &number))
        return false;
    *time_ms = (double)now_ms + (*text == '+' ? number : -number);
    return true;
}

/* Cuts "Z", "+02:00", " UTC" or " Europe/Oslo" off a time. */
static GTimeZone *cut_zone(char *text)
{
    char *last_word = strrchr(text, ' ');
    char *zone = strchr(text, ':') ? strpbrk(strchr(text, ':'), "+-Z ") : last_word;
    if (!zone)
        return g_time_zone_new_local();
    const char *name = skip_spaces(zone);
    tzset();
    /* "CET" is also a zone's name, but the abbreviation that we print means the local one. */
    GTimeZone *found = NULL;
    if (strcmp(name, tzname[0]) == 0 || strcmp(name, tzname[1]) == 0)
        found = g_time_zone_new_local();
    else if (!g_ascii_isdigit(*name))
        found = g_time_zone_new_identifier(g_ascii_strcasecmp(name, "utc") ? name : "UTC");
    if (!found)
        return g_time_zone_new_local();
    *zone = '\0';
    return found;
}

/* Changes `tm` and moves `text` on only if the format matches. */
static bool consume(const char **text, const char *format, struct tm *tm)
{
    struct tm parsed = *tm;
    const char *end = strptime(*text, format, &parsed);
    if (!end)
        return false;
    *tm = parsed;
    *text = end;
    return true;
}

/* Returns false if the text starts with no date. */
static bool consume_date(const char **text, struct tm *tm, int *days_on)
{
    static const char *const words[] = {"yesterday", "today", "tomorrow"};
    for (int i = 0; i < (int)G_N_ELEMENTS(words); i++) {
        if (g_ascii_strncasecmp(*text, words[i], strlen(words[i])) == 0) {
            *text += strlen(words[i]);
            *days_on = i - 1;
            return true;
        }
    }
    return consume(text, "%y-%m-%d", tm) || consume(text, "%Y-%m-%d", tm) ||
           consume(text, "%a %Y-%m-%d", tm) || consume(text, "%b %d", tm);
}

/* `days_on` is added to a time without a date; `has_date` says whether it had one. */
static bool parse_absolute(char *text, int64_t now_ms, int days_on, bool *has_date, double *time_ms)
{
    g_autoptr(GTimeZone) zone = cut_zone(text);
    g_autoptr(GDateTime) utc = g_date_time_new_from_unix_utc(now_ms / 1000);
    g_autoptr(GDateTime) now = g_date_time_to_timezone(utc, zone);
    struct tm tm = {.tm_year = g_date_time_get_year(now) - 1900,
                    .tm_mon = g_date_time_get_month(now) - 1,
                    .tm_mday = g_date_time_get_day_of_month(now)};

    const char *rest = text;
    int named_days = 0;
    *has_date = consume_date(&rest, &tm, &named_days);
    rest = skip_spaces(rest) + (*rest == 'T');
    double fraction = 0;
    bool has_seconds = consume(&rest, "%H:%M:%S", &tm);
    if (has_seconds && *rest == '.')
        rest = read_number(rest, &fraction);
    if (!(has_seconds || consume(&rest, "%H:%M", &tm) || *has_date) || !rest || *rest)
        return false;

    g_autoptr(GDateTime) named = g_date_time_new(zone, tm.tm_year + 1900, tm.tm_mon + 1, tm.tm_mday,
                                                 tm.tm_hour, tm.tm_min, tm.tm_sec);
    g_autoptr(GDateTime) moved =
        named ? g_date_time_add_days(named, *has_date ? named_days : days_on) : NULL;
    if (moved)
        *time_ms = ((double)g_date_time_to_unix(moved) + fraction) * 1000 + 0.5;
    return moved != NULL;
}

static bool parse_time(const char *given, int64_t now_ms, int days_on, bool *has_date,
                       int64_t *time_ms, GError **error)
{
    g_autofree char *text = g_strstrip(g_strdup(given));
    double value = 0;
    *has_date = true;
    if ((parse_relative(text, now_ms, &value) ||
         parse_absolute(text, now_ms, days_on, has_date, &value)) &&
        value >= 0 && value < LAST_MS) {
        *time_ms = (int64_t)value;
        return true;
    }
    g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE,
                "'%s' is not a time: write 03:05, '2027-01-02 03:05:30', yesterday, 10m or "
                "'2 hours ago'",
                given);
    return false;
}

bool time_range_parse(const char *since, const char *until, int64_t now_ms,
                      struct time_range *range, GError **error)
{
    struct time_range parsed = {0, now_ms};
    bool since_has_date = true, until_has_date = true;
    if ((since && !parse_time(since, now_ms, 0, &since_has_date, &parsed.since_ms, error)) ||
        (until && !parse_time(until, now_ms, 0, &until_has_date, &parsed.until_ms, error)))
        return false;

    if (!since_has_date && parsed.since_ms > now_ms) {
        if (!until_has_date && parsed.until_ms > parsed.since_ms)
            parse_time(until, now_ms, -1, &until_has_date, &parsed.until_ms, NULL);
        parse_time(since, now_ms, -1, &since_has_date, &parsed.since_ms, NULL);
    }
    if (parsed.since_ms >= parsed.until_ms) {
        g_autofree char *start = time_format(parsed.since_ms);
        g_autofree char *end = time_format(parsed.until_ms);
        g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE,
                    "the range starts at %s, which is not before its end at %s", start, end);
        return false;
    }
    *range = parsed;
    return true;
}

char *time_format(int64_t time_ms)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_local(time_ms / 1000);
    return time ? g_date_time_format(time, "%F %T %Z") : g_strdup("an impossible time");
}

char *time_format_span(int64_t span_ms)
{
    static const struct {
        const char *name;
        int64_t milliseconds;
    } steps[] = {{"d", DAY_MS}, {"h", 3600000}, {"min", 60000}, {"s", 1000}};

    for (size_t i = 0; i + 1 < G_N_ELEMENTS(steps); i++) {
        int64_t large = span_ms / steps[i].milliseconds;
        int64_t small = span_ms % steps[i].milliseconds / steps[i + 1].milliseconds;
        if (large && small)
            return g_strdup_printf("%" PRId64 "%s %" PRId64 "%s", large, steps[i].name, small,
                                   steps[i + 1].name);
        if (large)
            return g_strdup_printf("%" PRId64 "%s", large, steps[i].name);
    }
    return g_strdup_printf("%.3gs", (double)span_ms / 1000);
}
