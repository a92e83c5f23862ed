#include "daemon/service/history_query.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/connection.h"
#include "daemon/service/history_codec.h"
#include "proto/profile_merge.h"
#include "proto/protocol.h"

#define STEP_US 50000
#define STEP_BYTES (256 << 10)
/* Of memory, for each node, stack and count of a `profile` message and its text. */
#define ROW_BYTES 32
#define MAX_TASKS_LISTED 10000
/* Windows closer than this follow one another; the wall clock may have been slewed between. */
#define CONTIGUOUS_MS 50
#define LEFT_OUT UINT32_MAX

struct span {
    int64_t start_ms, end_ms;
};

struct history_query {
    struct history_selection selection;
    bool started;
    int64_t last_id;
    uint64_t last_seq, damaged;
    struct span stored;
    int64_t joined_ms; /* how long a joined window may be */
    GArray *covered;   /* struct span */
    GArray *entries;   /* of the window being read */

    /* The segment being read. Its dictionary serves windows up to `loaded_through`. */
    int64_t segment, loaded_through;
    struct profile *dictionary;
    bool *wanted; /* by task */

    /* The message being built. */
    struct profile *result;
    size_t finished_entries;
    struct profile_copier *copier;
    uint32_t *stacks; /* from the dictionary's ids to the result's: 0 until met, or LEFT_OUT */

    bool matched;
    struct profile *present; /* tasks that were met while none matched */
};

struct history_query *history_query_new(const struct history_selection *selection)
{
    struct history_query *query = g_new0(struct history_query, 1);
    query->selection = *selection;
    json_auto_t *filter = filter_to_json(&selection->filter);
    filter_from_json(filter, &query->selection.filter, NULL);
    query->selection.filter.kind = selection->filter.kind;
    query->last_seq = selection->after;
    query->covered = g_array_new(false, false, sizeof(struct span));
    query->entries = g_array_new(false, false, sizeof(struct profile_entry));
    query->present = profile_new();
    return query;
}

static void forget_translation(struct history_query *query)
{
    g_clear_pointer(&query->copier, profile_copier_free);
    g_clear_pointer(&query->stacks, g_free);
}

static void forget_segment(struct history_query *query)
{
    forget_translation(query);
    g_clear_pointer(&query->dictionary, profile_free);
    g_clear_pointer(&query->wanted, g_free);
}

void history_query_free(struct history_query *query)
{
    forget_segment(query);
    g_clear_pointer(&query->result, profile_free);
    profile_free(query->present);
    g_array_unref(query->covered);
    g_array_unref(query->entries);
    filter_clear(&query->selection.filter);
    g_free(query);
}

static void load_segment(struct history_query *query, struct history_db *db, int64_t segment)
{
    forget_segment(query);
    struct profile *dictionary = query->dictionary = profile_new();
    query->segment = segment;
    query->loaded_through = history_db_run(db, "SELECT max(id) FROM windows");

    /* After damage the dictionary is short, and each window that needs the rest fails. */
    g_autoptr(sqlite3_stmt) rows = history_db_prepare(
        db, "SELECT data FROM additions WHERE segment = %" PRId64 " ORDER BY window", segment);
    while (history_db_step(db, rows))
        if (!additions_decode(sqlite3_column_blob(rows, 0), sqlite3_column_bytes(rows, 0),
                              dictionary))
            break;

    g_autoptr(sqlite3_stmt) row = history_db_prepare(
        db, "SELECT host, target, event, user_only FROM segments WHERE id = %" PRId64, segment);
    struct profile_info *info = profile_info(dictionary);
    if (history_db_step(db, row)) {
        info->host = profile_add_string(dictionary, (const char *)sqlite3_column_text(row, 0));
        info->target = profile_add_string(dictionary, (const char *)sqlite3_column_text(row, 1));
        info->event = profile_add_string(dictionary, (const char *)sqlite3_column_text(row, 2));
        info->user_only = sqlite3_column_int(row, 3);
    }

    query->wanted = g_new(bool, profile_sizes(dictionary).tasks);
    for (uint32_t task = 0; task < profile_sizes(dictionary).tasks; task++)
        query->wanted[task] = filter_matches(&query->selection.filter, dictionary, task);
}

static void prepare_result(struct history_query *query)
{
    if (query->copier)
        return;
    if (!query->result)
        query->result = profile_new();
    query->copier = profile_copier_new(query->result, query->dictionary);
    query->stacks = g_new0(uint32_t, profile_sizes(query->dictionary).stacks);

    const struct profile_info *stored = profile_get_info(query->dictionary);
    struct profile_info *info = profile_info(query->result);
    info->kind = query->selection.filter.kind;
    info->host = profile_copy_string(query->copier, stored->host);
    info->target = profile_copy_string(query->copier, stored->target);
    info->event = profile_copy_string(query->copier, stored->event);
    info->user_only |= stored->user_only;
}

static void note_present(struct history_query *query, uint32_t id)
{
    if (query->matched || profile_sizes(query->present).tasks > MAX_TASKS_LISTED)
        return;
    struct profile_task task = *profile_get_task(query->dictionary, id);
    for (size_t i = 0; i < LABEL_COUNT; i++)
        task.labels[i] = profile_add_string(query->present,
                                            profile_get_string(query->dictionary, task.labels[i]));
    profile_add_task(query->present, &task);
}

static uint32_t translate_stack(struct history_query *query, uint32_t stack)
{
    uint32_t task = profile_get_stack(query->dictionary, stack)->task;
    if (!query->wanted[task]) {
        note_present(query, task);
        return LEFT_OUT;
    }
    query->matched = true;
    return profile_copy_stack(query->copier, stack);
}

static bool follows(int64_t end_ms, int64_t start_ms)
{
    return llabs(start_ms - end_ms) <= CONTIGUOUS_MS;
}

static size_t open_entries(const struct history_query *query)
{
    size_t count = 0;
    uint32_t windows = profile_sizes(query->result).windows;
    if (windows)
        profile_get_entries(query->result, windows - 1, &count);
    return count;
}

/* Returns what one of the window's counts is worth in the window of the result that it is in. */
static double place_window(struct history_query *query, const struct profile_window *window)
{
    struct profile_window *last =
        profile_sizes(query->result).windows ? profile_last_window(query->result) : NULL;
    if (!last || !follows(last->end_ms, window->start_ms) ||
        window->end_ms - last->start_ms > query->joined_ms) {
        query->finished_entries += open_entries(query);
        profile_add_window(query->result, window);
        return 1;
    }
    last->seq = window->seq;
    last->end_ms = window->end_ms;
    last->lost += window->lost;
    last->missed_system_ns += window->missed_system_ns;
    return profile_window_weight(window, last->period_ns);
}

static void add_window(struct history_query *query, const struct profile_window *window)
{
    prepare_result(query);
    double weight = place_window(query, window);
    for (guint i = 0; i < query->entries->len; i++) {
        const struct profile_entry *entry = &g_array_index(query->entries, struct profile_entry, i);
        uint32_t *stack = &query->stacks[entry->stack];
        if (!*stack)
            *stack = translate_stack(query, entry->stack);
        if (*stack != LEFT_OUT)
            profile_count(query->result, *stack, entry->count * weight);
    }

    GArray *covered = query->covered;
    struct span *last =
        covered->len ? &g_array_index(covered, struct span, covered->len - 1) : NULL;
    if (last && follows(last->end_ms, window->start_ms))
        last->end_ms = window->end_ms;
    else
        g_array_append_vals(covered, &(struct span){window->start_ms, window->end_ms}, 1);
}

static bool result_is_full(const struct history_query *query)
{
    struct profile_sizes sizes = profile_sizes(query->result);
    return !query->selection.max_windows ||
           sizes.nodes + sizes.stacks + query->finished_entries + open_entries(query) >
               query->selection.max_bytes / ROW_BYTES;
}

static void send_result(struct history_query *query, GString *out)
{
    if (!query->result)
        return;
    json_t *message;
    if (query->selection.max_windows) {
        message = profile_to_json(query->result);
        json_object_set_new(message, "type", json_string("profile"));
    } else {
        message = profile_window_to_json(query->result, 0, NULL, query->selection.form);
    }
    forget_translation(query);
    g_clear_pointer(&query->result, profile_free);
    query->finished_entries = 0;
    message_append_line(out, message);
}

static bool is_possible(const struct profile_window *window)
{
    const int64_t limit = INT64_C(1) << 53;
    return window->start_ms >= 0 && window->end_ms >= window->start_ms && window->end_ms < limit &&
           (window->seq | window->period_ns | window->lost | window->missed_system_ns) <
               (uint64_t)limit;
}

static void read_window(struct history_query *query, struct history_db *db, sqlite3_stmt *row,
                        GString *out)
{
    query->last_id = sqlite3_column_int64(row, 0);
    int64_t segment = sqlite3_column_int64(row, 1);
    if (!query->dictionary || segment != query->segment || query->last_id > query->loaded_through)
        load_segment(query, db, segment);

    struct profile_window window = {
        .seq = sqlite3_column_int64(row, 2),
        .start_ms = sqlite3_column_int64(row, 3),
        .end_ms = sqlite3_column_int64(row, 4),
        .period_ns = sqlite3_column_int64(row, 5),
        .lost = sqlite3_column_int64(row, 6),
        .missed_system_ns = sqlite3_column_int64(row, 7),
    };
    if (!is_possible(&window) ||
        !counts_decode(sqlite3_column_blob(row, 8), sqlite3_column_bytes(row, 8),
                       profile_sizes(query->dictionary).stacks, query->entries)) {
        query->damaged++;
        return;
    }
    if (query->selection.report_missed && window.seq > query->last_seq + 1)
        message_append_line(out, message_missed(window.seq - query->last_seq - 1));
    query->last_seq = window.seq;
    add_window(query, &window);
    if (result_is_full(query))
        send_result(query, out);
}

static void start(struct history_query *query, struct history_db *db)
{
    const struct history_selection *selection = &query->selection;
    g_autoptr(sqlite3_stmt) row = history_db_prepare(
        db, "SELECT min(start_ms), max(end_ms) FROM windows WHERE kind = %u AND start_ms >= 0",
        selection->filter.kind);
    if (history_db_step(db, row))
        query->stored = (struct span){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
    if (selection->max_windows == 1)
        query->joined_ms = INT64_MAX;
    else if (selection->max_windows)
        query->joined_ms = (CLAMP(query->stored.end_ms, 0, selection->until_ms) -
                            MAX(selection->since_ms, query->stored.start_ms)) /
                               selection->max_windows +
                           CONTIGUOUS_MS;
    query->started = true;
}

bool history_query_step(struct history_query *query, struct history_db *db, GString *out,
                        bool *caught_up, GError **error)
{
    if (!query->started)
        start(query, db);
    const struct history_selection *selection = &query->selection;
    g_autoptr(sqlite3_stmt) rows = history_db_prepare(
        db,
        "SELECT id, segment, seq, start_ms, end_ms, period_ns, lost, missed_system_ns, data"
        " FROM windows NOT INDEXED LEFT JOIN counts ON window = id"
        " WHERE id > %" PRId64 " AND kind = %u AND seq > %" PRIu64 " AND end_ms > %" PRId64
        " AND start_ms < %" PRId64 " ORDER BY id",
        query->last_id, selection->filter.kind, selection->after, selection->since_ms,
        selection->until_ms);

    int64_t deadline = g_get_monotonic_time() + STEP_US;
    while (!(*caught_up = !history_db_step(db, rows))) {
        read_window(query, db, rows, out);
        if (out->len >= STEP_BYTES || g_get_monotonic_time() > deadline)
            break;
    }
    if (*caught_up) {
        forget_segment(query);
        send_result(query, out);
    }
    return history_db_check(db, error);
}

uint64_t history_query_last_seq(const struct history_query *query)
{
    return query->last_seq;
}

static json_t *span_to_json(const struct span *span)
{
    return json_pack("{sI sI}", "start_ms", (json_int_t)span->start_ms, "end_ms",
                     (json_int_t)span->end_ms);
}

json_t *history_query_conclude(const struct history_query *query)
{
    const struct filter *filter = &query->selection.filter;
    if (!query->matched && query->covered->len && filter_selects_tasks(filter)) {
        g_autoptr(GError) error = NULL;
        filter_set_no_match_error(filter, query->present, &error);
        return protocol_error_to_json(error);
    }
    json_t *covered = json_array();
    for (guint i = 0; i < query->covered->len; i++)
        json_array_append_new(covered,
                              span_to_json(&g_array_index(query->covered, struct span, i)));
    return json_pack("{ss ss so so* sI}", "type", "done", "reason", "complete", "covered", covered,
                     "stored", query->stored.end_ms ? span_to_json(&query->stored) : NULL,
                     "damaged_windows", (json_int_t)query->damaged);
}
