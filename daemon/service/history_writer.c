#include "daemon/service/history_writer.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/service/history_codec.h"
#include "proto/intern.h"
#include "proto/profile_merge.h"

#define MAX_SEGMENT_MS INT64_C(86400000)
#define MAX_LOG_BYTES (UINT64_C(4) << 20)
/* At most this share of the size limit goes to one dictionary, and as much to the log. */
#define SIZE_SHARES 16
#define DELETIONS_PER_STEP 4
/* Profiles of two kinds take turns, and so overlap by a window. */
#define MAX_UNSTEPPED_MS INT64_C(3600000)

struct segment {
    int64_t id, start_ms;
    struct profile *dictionary; /* NULL before the first window */
    char *origin;               /* host, target and event, as one string to compare */
    size_t text_bytes;
    uint64_t stored_bytes;
};

struct history_writer {
    struct history_db *db;
    struct segment segments[PROFILE_WALL + 1]; /* the open one of each kind */
    int64_t last_end_ms;
    int64_t stepped_ms, stepped_at_ms; /* see expiry_time() */
};

struct history_writer *history_writer_new(struct history_db *db)
{
    struct history_writer *writer = g_new0(struct history_writer, 1);
    writer->db = db;
    return writer;
}

static void segment_clear(struct segment *segment)
{
    if (segment->dictionary)
        profile_free(segment->dictionary);
    g_free(segment->origin);
    *segment = (struct segment){0};
}

void history_writer_free(struct history_writer *writer)
{
    if (!writer)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(writer->segments); i++)
        segment_clear(&writer->segments[i]);
    g_free(writer);
}

static bool segment_is_full(const struct segment *segment, int64_t now_ms,
                            const struct history_limits *limits)
{
    const size_t per_slot = 2 * sizeof(struct intern_slot), per_string = 32;
    struct profile_sizes sizes = profile_sizes(segment->dictionary);
    size_t memory = segment->text_bytes + sizes.strings * per_string +
                    sizes.frames * (sizeof(struct profile_frame) + per_slot) +
                    sizes.nodes * (sizeof(struct profile_node) + per_slot) +
                    sizes.tasks * (sizeof(struct profile_task) + per_slot) +
                    sizes.stacks * (sizeof(struct profile_stack) + per_slot);
    return memory > limits->dictionary_bytes ||
           segment->stored_bytes > limits->max_bytes / SIZE_SHARES ||
           now_ms - segment->start_ms > MIN(limits->max_age_ms, MAX_SEGMENT_MS);
}

static struct segment *segment_for(struct history_writer *writer, const struct profile *window,
                                   const struct history_limits *limits)
{
    const struct profile_info *info = profile_get_info(window);
    const char *texts[] = {profile_get_string(window, info->host),
                           profile_get_string(window, info->target),
                           profile_get_string(window, info->event)};
    g_autofree char *origin = g_strjoin("\n", texts[0], texts[1], texts[2], NULL);
    int64_t start_ms = profile_get_window(window, 0)->start_ms;
    struct segment *segment = &writer->segments[info->kind];
    if (g_strcmp0(origin, segment->origin) == 0 && !segment_is_full(segment, start_ms, limits))
        return segment;

    g_autoptr(sqlite3_stmt) insert = history_db_prepare(
        writer->db, "INSERT INTO segments VALUES (NULL, ?, ?, ?, %d)", info->user_only);
    for (int i = 0; insert && i < (int)G_N_ELEMENTS(texts); i++)
        sqlite3_bind_text(insert, i + 1, texts[i], -1, SQLITE_STATIC);
    history_db_step(writer->db, insert);
    segment_clear(segment);
    segment->id = history_db_run(writer->db, "SELECT last_insert_rowid()");
    segment->start_ms = start_ms;
    segment->dictionary = profile_new();
    segment->origin = g_steal_pointer(&origin);
    return segment;
}

/*
 * Returns the window's entries by the dictionary's ids. Frames lose their addresses and lines:
 * with them, almost every sample of a large program would be a new stack.
 */
static GArray *add_to_dictionary(struct profile *dictionary, const struct profile *window)
{
    struct profile_sizes sizes = profile_sizes(window);
    g_autoptr(ProfileCopier) copier = profile_copier_new(dictionary, window);
    g_autofree uint32_t *frames = g_new0(uint32_t, sizes.frames);
    for (uint32_t id = 1; id < sizes.frames; id++) {
        const struct profile_frame *frame = profile_get_frame(window, id);
        struct profile_frame function = {.kind = frame->kind};
        function.object = profile_copy_object(copier, frame->object);
        function.name = profile_copy_string(copier, frame->name);
        function.file = profile_copy_string(copier, frame->file);
        frames[id] = profile_add_frame(dictionary, &function);
    }
    g_autofree uint32_t *nodes = g_new0(uint32_t, sizes.nodes);
    for (uint32_t id = 1; id < sizes.nodes; id++) {
        const struct profile_node *node = profile_get_node(window, id);
        nodes[id] = profile_add_node(dictionary, nodes[node->caller], frames[node->frame]);
    }

    size_t count;
    const struct profile_entry *entries = profile_get_entries(window, 0, &count);
    GArray *added = g_array_sized_new(false, false, sizeof(struct profile_entry), count);
    for (size_t i = 0; i < count; i++) {
        struct profile_stack stack = *profile_get_stack(window, entries[i].stack);
        stack.node = nodes[stack.node];
        stack.task = profile_copy_task(copier, stack.task);
        stack.incomplete = profile_copy_string(copier, stack.incomplete);
        struct profile_entry entry = {profile_add_stack(dictionary, &stack), entries[i].count};
        g_array_append_val(added, entry);
    }
    return added;
}

static void insert_blob(struct history_db *db, sqlite3_stmt *insert, GBytes *blob)
{
    if (insert)
        sqlite3_bind_blob64(insert, 1, g_bytes_get_data(blob, NULL), g_bytes_get_size(blob),
                            SQLITE_STATIC);
    history_db_step(db, insert);
    sqlite3_finalize(insert);
}

/* Returns the window's id. */
static int64_t insert_window(struct history_db *db, struct segment *segment,
                             const struct profile *profile)
{
    const struct profile_window *window = profile_get_window(profile, 0);
    int64_t id =
        history_db_run(db,
                       "INSERT INTO windows VALUES (NULL, %" PRId64 ", %u, %" PRIu64 ", %" PRId64
                       ", %" PRId64 ", %" PRIu64 ", %" PRIu64 ", %" PRIu64 ") RETURNING id",
                       segment->id, profile_get_info(profile)->kind, window->seq, window->start_ms,
                       window->end_ms, window->period_ns, window->lost, window->missed_system_ns);

    struct profile_sizes before = profile_sizes(segment->dictionary);
    g_autoptr(GArray) entries = add_to_dictionary(segment->dictionary, profile);
    g_autoptr(GBytes) counts = counts_encode(entries);
    insert_blob(db, history_db_prepare(db, "INSERT INTO counts VALUES (%" PRId64 ", ?)", id),
                counts);

    g_autoptr(GBytes) additions = additions_encode(segment->dictionary, &before);
    if (!additions)
        return id;
    insert_blob(db,
                history_db_prepare(db, "INSERT INTO additions VALUES (%" PRId64 ", %" PRId64 ", ?)",
                                   id, segment->id),
                additions);
    segment->stored_bytes += g_bytes_get_size(additions);
    for (uint32_t i = before.strings; i < profile_sizes(segment->dictionary).strings; i++)
        segment->text_bytes += strlen(profile_get_string(segment->dictionary, i));
    return id;
}

/* Call after deleting windows. Returns false if none went. */
static bool delete_empty_segments(struct history_writer *writer)
{
    if (history_db_run(writer->db, "SELECT changes()") == 0)
        return false;
    g_autoptr(sqlite3_stmt) deleted = history_db_prepare(
        writer->db, "DELETE FROM segments WHERE NOT EXISTS"
                    " (SELECT 1 FROM windows WHERE segment = segments.id) RETURNING id");
    while (history_db_step(writer->db, deleted))
        for (size_t i = 0; i < G_N_ELEMENTS(writer->segments); i++)
            if (writer->segments[i].id == sqlite3_column_int64(deleted, 0))
                segment_clear(&writer->segments[i]);
    return true;
}

/*
 * Windows adjoin unless the clock was set or the machine slept. A clock that leaps ahead by mistake
 * must not wipe out history, so what it leaps over does not count as age, for one full term.
 */
static int64_t expiry_time(struct history_writer *writer, const struct profile_window *window,
                           int64_t max_age_ms)
{
    int64_t step_ms = writer->last_end_ms ? window->start_ms - writer->last_end_ms : 0;
    if (ABS(step_ms) > MAX_UNSTEPPED_MS) {
        writer->stepped_ms = MAX(writer->stepped_ms + step_ms, 0);
        writer->stepped_at_ms = window->start_ms;
    }
    if (window->end_ms - writer->stepped_at_ms > max_age_ms)
        writer->stepped_ms = 0;
    writer->last_end_ms = window->end_ms;
    return window->end_ms - max_age_ms - writer->stepped_ms;
}

/* The newest window always stays, so that ids and sequence numbers only ever rise. */
static void delete_oldest(struct history_writer *writer, int64_t newest, int64_t expiry_ms,
                          const struct history_limits *limits)
{
    struct history_db *db = writer->db;
    history_db_run(db, "DELETE FROM windows WHERE end_ms < %" PRId64, expiry_ms);
    delete_empty_segments(writer);

    int64_t page_size = history_db_run(db, "PRAGMA page_size");
    int64_t log_bytes = (int64_t)MIN(limits->max_bytes / SIZE_SHARES, MAX_LOG_BYTES);
    int64_t max_pages = ((int64_t)limits->max_bytes - 4 * log_bytes) / MAX(page_size, 1);
    history_db_run(db, "PRAGMA wal_autocheckpoint = %" PRId64, log_bytes / 2 / MAX(page_size, 1));
    history_db_run(db, "PRAGMA journal_size_limit = %" PRId64, log_bytes);

    int64_t pages = history_db_run(db, "PRAGMA page_count");
    while (pages - history_db_run(db, "PRAGMA freelist_count") > max_pages) {
        history_db_run(db,
                       "DELETE FROM windows WHERE id IN"
                       " (SELECT id FROM windows WHERE id < %" PRId64 " ORDER BY id LIMIT %d)",
                       newest, DELETIONS_PER_STEP);
        if (!delete_empty_segments(writer))
            break;
    }
    if (pages > max_pages)
        history_db_run(db, "PRAGMA incremental_vacuum(%" PRId64 ")", pages - max_pages);
}

bool history_writer_append(struct history_writer *writer, const struct profile *window,
                           const struct history_limits *limits, GError **error)
{
    history_db_run(writer->db, "BEGIN IMMEDIATE");
    int64_t id = insert_window(writer->db, segment_for(writer, window, limits), window);
    delete_oldest(writer, id,
                  expiry_time(writer, profile_get_window(window, 0), limits->max_age_ms), limits);
    history_db_run(writer->db, "COMMIT");
    return history_db_check(writer->db, error);
}
