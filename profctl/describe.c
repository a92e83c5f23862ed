#include "profctl/describe.h"

#include <math.h>
#include <string.h>

#include "profctl/service/times.h"
#include "proto/text.h"

char *describe_number(double value)
{
    GString *text = g_string_new(NULL);
    bool fractional = value < 1000 && fabs(value - round(value)) >= 0.005;
    g_string_printf(text, "%.*f", fractional ? 2 : 0, value);
    for (gssize at = (gssize)strcspn(text->str, ".") - 3; at > 0; at -= 3)
        g_string_insert_c(text, at, ',');
    return g_string_free(text, false);
}

char *describe_time(double nanoseconds)
{
    static const struct {
        const char *name;
        double nanoseconds;
    } units[] = {{"h", 3600e9}, {"min", 60e9}, {"s", 1e9}, {"ms", 1e6}};
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        double value = nanoseconds / units[i].nanoseconds;
        /* Seconds read better than 1.5 minutes. */
        if (value >= (units[i].nanoseconds > 1e9 ? 2 : 0.9995))
            return g_strdup_printf("%.*f %s", (value < 9.995) + (value < 99.95), value,
                                   units[i].name);
    }
    return g_strdup_printf("%.0f us", nanoseconds / 1e3);
}

char *describe_count(const struct profile_info *info, double count)
{
    if (info->kind != PROFILE_CPU)
        return describe_time(count * PROFILE_MICROSECOND_NS);
    g_autofree char *number = describe_number(count);
    const char *unit = profile_count_unit(info);
    return g_strdup_printf("%s %.*s", number, (int)strlen(unit) - (count == 1), unit);
}

char *describe_title(const struct profile *profile, const char *title)
{
    static const char *const kinds[] = {
        [PROFILE_CPU] = "CPU",
        [PROFILE_OFF_CPU] = "Off-CPU",
        [PROFILE_WALL] = "Wall-clock",
    };
    if (title)
        return text_printable(title);
    const struct profile_info *info = profile_get_info(profile);
    const char *kind =
        info->counts_events ? profile_get_string(profile, info->event) : kinds[info->kind];
    bool known = info->kind != PROFILE_CPU || profile_sizes(profile).windows == 0 ||
                 profile_get_window(profile, 0)->end_ms;
    g_autofree char *text =
        g_strconcat(known ? kind : "", known ? " profile" : "Profile", info->target ? " of " : "",
                    profile_get_string(profile, info->target), info->host ? " on " : "",
                    profile_get_string(profile, info->host), NULL);
    return text_printable(text);
}

static void append_rate(GString *text, const struct profile *profile,
                        const struct profile_summary *summary)
{
    const struct profile_info *info = profile_get_info(profile);
    if (info->kind != PROFILE_CPU)
        g_string_append(text, info->kind == PROFILE_WALL ? " of threads' time" : " of waiting");
    if (info->kind != PROFILE_CPU || !summary->period_ns)
        return;
    g_autofree char *rate = describe_number(round(1e9 / (double)summary->period_ns));
    g_autofree char *event = text_printable(profile_get_string(profile, info->event));
    g_string_append_printf(text, "%s%s at %s%s Hz", *event ? " of " : "", event,
                           summary->mixed_periods ? "up to " : "", rate);
}

char *describe_sampling(const struct profile *profile, const struct profile_summary *summary)
{
    const struct profile_info *info = profile_get_info(profile);
    g_autofree char *count = describe_count(info, summary->samples);
    GString *text = g_string_new(count);
    append_rate(text, profile, summary);
    if (summary->covered_ms) {
        g_autofree char *start = time_format(summary->start_ms);
        g_autofree char *length = describe_time((double)summary->covered_ms * 1e6);
        g_string_append_printf(text, " in %s from %s", length, start);
    }
    /* Windows meet to within rounding. */
    int64_t gaps_ms = summary->end_ms - summary->start_ms - summary->covered_ms;
    if (gaps_ms >= 1000) {
        g_autofree char *gaps = describe_time((double)gaps_ms * 1e6);
        g_string_append_printf(text, ", with gaps of %s", gaps);
    }
    if (summary->timed)
        g_string_append_printf(text, "; %.2f %s on average",
                               summary->total * (double)summary->period_ns / 1e6 /
                                   (double)summary->covered_ms,
                               info->kind == PROFILE_CPU ? "cores" : "threads");
    return g_string_free(text, false);
}

/* Never rounds to all or nothing what is not. */
static double percent(double part, double whole)
{
    return part == 0 || part == whole ? part / whole * 100 : CLAMP(part / whole * 100, 0.1, 99.9);
}

char *describe_quality(const struct profile *profile, const struct profile_summary *summary)
{
    GString *text = g_string_new(NULL);
    double user = summary->whole + summary->incomplete;
    if (!summary->end_ms && summary->incomplete == 0)
        return g_string_free(text, false); /* folded text, which makes no claims */
    if (user > 0)
        g_string_append_printf(text, "%.1f%% of stacks whole, ", percent(summary->whole, user));
    if (summary->incomplete > 0)
        g_string_append_printf(text, "%.1f%% incomplete, ", percent(summary->incomplete, user));
    if (summary->kernel_only > 0)
        g_string_append_printf(text, "%.1f%% of all with kernel frames only, ",
                               percent(summary->kernel_only, summary->total));
    if (summary->end_ms) {
        g_autofree char *lost = describe_number((double)summary->lost);
        g_string_append_printf(text, "%s lost", lost);
    } else {
        g_string_truncate(text, text->len - strlen(", "));
    }
    if (profile_get_info(profile)->user_only) {
        g_autofree char *missed = describe_time((double)summary->missed_system_ns);
        g_string_append_printf(text, "; user mode only, %s of system time missed", missed);
    }
    return g_string_free(text, false);
}
