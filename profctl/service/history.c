#include "profctl/service/history.h"

#include <string.h>

#include "profctl/capture/link.h"
#include "profctl/service/times.h"
#include "proto/profile_json.h"
#include "proto/protocol.h"

#define MAX_GAPS_LISTED 10
#define SHORTEST_END_GAP_MS 1000

static struct time_range span_from_json(const json_t *span)
{
    return (struct time_range){json_integer_value(json_object_get(span, "start_ms")),
                               json_integer_value(json_object_get(span, "end_ms"))};
}

static char *describe_range(struct time_range range)
{
    g_autofree char *start = time_format(range.since_ms), *end = time_format(range.until_ms);
    g_autofree char *length = time_format_span(range.until_ms - range.since_ms);
    return g_strdup_printf("%s to %s (%s)", start, end, length);
}

/* Gaps at the ends count only where the user named that end. */
static GArray *find_gaps(const json_t *covered, const struct history_request *request,
                         struct time_range asked)
{
    GArray *gaps = g_array_new(false, false, sizeof(struct time_range));
    size_t count = json_array_size(covered);
    for (size_t i = 0; i <= count; i++) {
        struct time_range gap = {
            i > 0 ? span_from_json(json_array_get(covered, i - 1)).until_ms : asked.since_ms,
            i < count ? span_from_json(json_array_get(covered, i)).since_ms : asked.until_ms};
        bool inner = i > 0 && i < count, named = i == 0 ? request->since : request->until;
        if (inner ? gap.until_ms > gap.since_ms
                  : named && gap.until_ms - gap.since_ms >= SHORTEST_END_GAP_MS)
            g_array_append_val(gaps, gap);
    }
    return gaps;
}

static void report_coverage(const json_t *covered, const struct history_request *request,
                            struct time_range asked)
{
    struct time_range whole = {INT64_MAX, 0};
    for (size_t i = 0; i < json_array_size(covered); i++) {
        struct time_range span = span_from_json(json_array_get(covered, i));
        whole = (struct time_range){MIN(whole.since_ms, span.since_ms),
                                    MAX(whole.until_ms, span.until_ms)};
    }
    g_autoptr(GArray) gaps = find_gaps(covered, request, asked);
    g_autofree char *range = describe_range(whole);
    cli_note("history covers %s%s", range, gaps->len ? "" : ", with no gaps");
    for (guint i = 0; i < MIN(gaps->len, MAX_GAPS_LISTED); i++) {
        g_autofree char *gap = describe_range(g_array_index(gaps, struct time_range, i));
        cli_note("gap: nothing is stored from %s", gap);
    }
    if (gaps->len > MAX_GAPS_LISTED)
        cli_note("and %u more gaps", gaps->len - MAX_GAPS_LISTED);
}

static bool conclude(const json_t *done, const struct history_request *request,
                     struct time_range asked, GError **error)
{
    if (g_strcmp0(json_string_value(json_object_get(done, "reason")), "complete") != 0) {
        g_set_error(error, CLI_ERROR, EXIT_NO_DAEMON, "profd stopped before it had answered");
        return false;
    }
    json_int_t damaged = json_integer_value(json_object_get(done, "damaged_windows"));
    if (damaged)
        cli_note("%" JSON_INTEGER_FORMAT " windows are damaged, and are left out", damaged);
    const json_t *covered = json_object_get(done, "covered");
    if (json_array_size(covered)) {
        report_coverage(covered, request, asked);
        return true;
    }

    const json_t *stored = json_object_get(done, "stored");
    const char *kind = profile_kind_name(request->options->filter.kind);
    g_autofree char *wanted = describe_range(asked);
    g_autofree char *there = describe_range(span_from_json(stored));
    if (stored)
        g_set_error(error, CLI_ERROR, EXIT_NOT_FOUND,
                    "history has no %s windows from %s\nIt runs from %s", kind, wanted, there);
    else
        g_set_error(error, CLI_ERROR, EXIT_NOT_FOUND, "history has no %s windows yet", kind);
    return false;
}

static struct link *open_link(const struct history_request *request, GError **error)
{
    if (request->state_dir)
        return link_open_private((const char *[]){"--state-dir", request->state_dir, NULL}, error);
    struct link link = {.client = cli_connect(request->options, error)};
    return link.client ? g_memdup2(&link, sizeof link) : NULL;
}

static bool add_part(struct profile **profile, const json_t *message, GError **error)
{
    if (*profile)
        return profile_merge_json(*profile, message, NULL, error);
    return (*profile = profile_from_json(message, error)) != NULL;
}

struct profile *history_fetch(const struct history_request *request, GError **error)
{
    struct time_range asked;
    if (!time_range_parse(request->since, request->until, g_get_real_time() / 1000, &asked, error))
        return NULL;
    g_autoptr(Link) link = open_link(request, error);
    if (!link ||
        !client_send(link->client,
                     json_pack("{ss sI sI so si}", "op", "history", "since_ms",
                               (json_int_t)asked.since_ms, "until_ms", (json_int_t)asked.until_ms,
                               "filter", filter_to_json(&request->options->filter), "max_windows",
                               (int)request->max_windows),
                     error))
        return NULL;

    g_autoptr(Profile) profile = NULL;
    for (;;) {
        json_auto_t *message = link_receive(link, error);
        if (!message)
            return NULL;
        if (strcmp(protocol_type(message), "done") == 0)
            return conclude(message, request, asked, error) ? g_steal_pointer(&profile) : NULL;
        if (!add_part(&profile, message, error))
            return NULL;
    }
}
