#include "proto/profile_json.h"

#include <string.h>

#include "proto/profile_merge.h"

#define MAX_TIME_MS INT64_C(253402300799000) /* the end of the year 9999 */

enum table {
    STRINGS,
    OBJECTS,
    TASKS,
    FRAMES,
    NODES,
    STACKS,
    TABLE_COUNT
};

/* Reading goes on after a fault, with zeroes; `damaged` is checked at the end. */
struct reader {
    struct profile *profile;
    GArray *ids[TABLE_COUNT]; /* from the input's ids to the profile's */
    const char *part;         /* the key being read */
    const char *damaged;      /* the first key that was bad */
    const char *cursor;       /* in a table of numbers */
};

static uint64_t check(struct reader *reader, bool valid, uint64_t value)
{
    if (!valid && !reader->damaged)
        reader->damaged = reader->part;
    return valid ? value : 0;
}

static const json_t *member(struct reader *reader, const json_t *object, const char *key,
                            json_type type, bool required)
{
    const json_t *value = json_object_get(object, key);
    reader->part = key;
    check(reader, value ? json_typeof(value) == type : !required && json_is_object(object), 0);
    return value;
}

static uint32_t read_text(struct reader *reader, const json_t *object, const char *key)
{
    return profile_add_string(reader->profile,
                              json_string_value(member(reader, object, key, JSON_STRING, false)));
}

static uint64_t read_integer(struct reader *reader, const json_t *object, const char *key,
                             int64_t max)
{
    json_int_t value = json_integer_value(member(reader, object, key, JSON_INTEGER, false));
    return check(reader, value >= 0 && value <= max, value);
}

static void add_id(struct reader *reader, enum table table, uint32_t id)
{
    g_array_append_val(reader->ids[table], id);
}

static void start_rows(struct reader *reader, const json_t *object, const char *key)
{
    reader->cursor = json_string_value(member(reader, object, key, JSON_STRING, true));
}

static bool has_row(const struct reader *reader)
{
    return !reader->damaged && *reader->cursor;
}

/* Steps over the separator that must follow a column. The table's end stands for a comma. */
static void end_column(struct reader *reader, const char *end, char separator)
{
    check(reader, end > reader->cursor && (*end ? *end : ',') == separator, 0);
    reader->cursor = *end ? end + 1 : end;
}

static uint64_t next_number(struct reader *reader, char separator)
{
    uint64_t value = 0;
    bool overflow = false;
    const char *end = reader->cursor;
    for (; *end >= '0' && *end <= '9'; end++) {
        overflow |= __builtin_mul_overflow(value, 10, &value);
        overflow |= __builtin_add_overflow(value, *end - '0', &value);
    }
    end_column(reader, end, separator);
    return check(reader, !overflow, value);
}

static uint32_t look_up(struct reader *reader, enum table table, uint64_t id)
{
    const GArray *ids = reader->ids[table];
    return g_array_index(ids, uint32_t, check(reader, id < ids->len, id));
}

static uint32_t next_id(struct reader *reader, enum table table, char separator)
{
    return look_up(reader, table, next_number(reader, separator));
}

static void read_short_tables(struct reader *reader, const json_t *tables)
{
    const json_t *rows = member(reader, tables, "strings", JSON_ARRAY, true);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *text = json_string_value(json_array_get(rows, i));
        add_id(reader, STRINGS, check(reader, text, profile_add_string(reader->profile, text)));
    }

    rows = member(reader, tables, "objects", JSON_ARRAY, true);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        struct profile_object object;
        object.path = read_text(reader, json_array_get(rows, i), "path");
        object.build_id = read_text(reader, json_array_get(rows, i), "build_id");
        add_id(reader, OBJECTS, profile_add_object(reader->profile, &object));
    }

    rows = member(reader, tables, "tasks", JSON_ARRAY, true);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        struct profile_task task = {.pid = read_integer(reader, row, "pid", UINT32_MAX)};
        for (enum profile_label label = 0; label < LABEL_COUNT; label++)
            task.labels[label] = read_text(reader, row, profile_label_name(label));
        add_id(reader, TASKS, profile_add_task(reader->profile, &task));
    }
}

static void read_long_tables(struct reader *reader, const json_t *tables)
{
    for (start_rows(reader, tables, "frames"); has_row(reader);) {
        struct profile_frame frame;
        uint64_t kind = next_number(reader, ' ');
        frame.kind = (enum frame_kind)check(reader, kind <= FRAME_STATE, kind);
        frame.object = next_id(reader, OBJECTS, ' ');
        frame.address = next_number(reader, ' ');
        frame.name = next_id(reader, STRINGS, ' ');
        frame.file = next_id(reader, STRINGS, ' ');
        frame.line = (uint32_t)next_number(reader, ',');
        add_id(reader, FRAMES, profile_add_frame(reader->profile, &frame));
    }
    for (start_rows(reader, tables, "nodes"); has_row(reader);) {
        uint32_t caller =
            look_up(reader, NODES, reader->ids[NODES]->len - next_number(reader, ' '));
        add_id(reader, NODES,
               profile_add_node(reader->profile, caller, next_id(reader, FRAMES, ',')));
    }
    for (start_rows(reader, tables, "stacks"); has_row(reader);) {
        struct profile_stack stack;
        stack.node = next_id(reader, NODES, ' ');
        stack.task = next_id(reader, TASKS, ' ');
        stack.incomplete = next_id(reader, STRINGS, ',');
        add_id(reader, STACKS, profile_add_stack(reader->profile, &stack));
    }
}

static double next_count(struct reader *reader)
{
    if (reader->cursor[strspn(reader->cursor, "0123456789")] == ',')
        return (double)next_number(reader, ',');
    char *end;
    double count = g_ascii_strtod(reader->cursor, &end);
    end_column(reader, end, ',');
    return check(reader, count >= 0 && count <= PROFILE_MAX_COUNT, true) ? count : 0;
}

static void read_window(struct reader *reader, const json_t *json)
{
    struct profile_window window;
    window.seq = read_integer(reader, json, "seq", INT64_MAX);
    window.start_ms = (int64_t)read_integer(reader, json, "start_ms", MAX_TIME_MS);
    window.end_ms = (int64_t)read_integer(reader, json, "end_ms", MAX_TIME_MS);
    window.period_ns = read_integer(reader, json, "period_ns", INT64_MAX);
    window.lost = read_integer(reader, json, "lost", INT64_MAX);
    window.missed_system_ns = read_integer(reader, json, "missed_system_ns", INT64_MAX);
    profile_add_window(reader->profile, &window);

    for (start_rows(reader, json, "counts"); has_row(reader);) {
        uint32_t stack = next_id(reader, STACKS, ' ');
        profile_count(reader->profile, stack, next_count(reader));
    }
}

static bool has_text(const json_t *json, const char *key, const char *text)
{
    return g_strcmp0(json_string_value(json_object_get(json, key)), text) == 0;
}

static void read_profile(struct reader *reader, const json_t *json, bool saved)
{
    const json_t *tables = member(reader, json, "tables", JSON_OBJECT, true);
    read_short_tables(reader, tables);
    read_long_tables(reader, tables);

    struct profile_info *info = profile_info(reader->profile);
    const char *kind = json_string_value(member(reader, json, "kind", JSON_STRING, true));
    check(reader, profile_kind_parse(kind, &info->kind, NULL), 0);
    info->host = read_text(reader, json, "host");
    info->target = read_text(reader, json, "target");
    info->event = read_text(reader, json, "event");
    info->counts_events = has_text(json, "count_unit", "events");
    info->user_only = json_is_true(json_object_get(json, "user_only"));

    if (!saved) {
        read_window(reader, json);
        return;
    }
    check(reader, json_integer_value(member(reader, json, "version", JSON_INTEGER, true)) > 0, 0);
    const json_t *windows = member(reader, json, "windows", JSON_ARRAY, true);
    for (size_t i = 0; i < json_array_size(windows); i++)
        read_window(reader, json_array_get(windows, i));
}

struct profile *profile_from_json(const json_t *json, GError **error)
{
    bool saved = has_text(json, "format", PROFILE_FORMAT_NAME);
    if (!saved && !has_text(json, "type", "window")) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL, "this JSON is not a profd profile");
        return NULL;
    }
    json_int_t version = json_integer_value(json_object_get(json, "version"));
    if (saved && version > PROFILE_FORMAT_VERSION) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL,
                    "the profile has format version %" JSON_INTEGER_FORMAT
                    ", and this release reads up to version %d",
                    version, PROFILE_FORMAT_VERSION);
        return NULL;
    }

    struct reader reader = {.profile = profile_new()};
    for (enum table table = 0; table < TABLE_COUNT; table++) {
        reader.ids[table] = g_array_new(false, false, sizeof(uint32_t));
        add_id(&reader, table, 0);
    }
    read_profile(&reader, json, saved);
    for (enum table table = 0; table < TABLE_COUNT; table++)
        g_array_unref(reader.ids[table]);

    if (reader.damaged) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL,
                    "the profile's \"%s\" is missing or damaged", reader.damaged);
        g_clear_pointer(&reader.profile, profile_free);
    }
    return reader.profile;
}

bool profile_merge_json(struct profile *into, const json_t *json, const struct filter *filter,
                        GError **error)
{
    g_autoptr(Profile) read = profile_from_json(json, error);
    return read && profile_merge(into, read, filter, error);
}
