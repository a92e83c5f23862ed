/*
 * The long tables are each one string of numbers, since a JSON value for every number would cost
 * ten times the memory and time, and could not hold a kernel address.
 */
#include "proto/profile_json.h"

#include "proto/intern.h"
#include "proto/profile_fold.h"
#include "proto/profile_merge.h"
#include "proto/text.h"

/* Only a damaged recording has numbers that JSON cannot hold, and its stacks may still be good. */
static void set_integer(json_t *object, const char *key, uint64_t value)
{
    json_object_set_new_nocheck(object, key, json_integer((json_int_t)MIN(value, INT64_MAX)));
}

static void set_count(json_t *object, const char *key, double count)
{
    if (count < 0x1p63 && count == (double)(uint64_t)count)
        set_integer(object, key, (uint64_t)count);
    else
        json_object_set_new_nocheck(object, key, json_real(count));
}

/* Leaves an empty string out. */
static void set_text(json_t *object, const char *key, const char *text)
{
    if (*text)
        json_object_set_new_nocheck(object, key, json_string_nocheck(text));
}

static void append_row(GString *table, const uint64_t *columns, size_t count)
{
    if (table->len)
        g_string_append_c(table, ',');
    for (size_t i = 0; i < count; i++) {
        if (i)
            g_string_append_c(table, ' ');
        text_append_integer(table, columns[i]);
    }
}

/* Empties `table` for the next one. */
static void set_table(json_t *object, const char *key, GString *table)
{
    json_object_set_new_nocheck(object, key, json_stringn_nocheck(table->str, table->len));
    g_string_truncate(table, 0);
}

static void set_info(json_t *json, const struct profile *profile)
{
    const struct profile_info *info = profile_get_info(profile);
    set_text(json, "kind", profile_kind_name(info->kind));
    set_text(json, "count_unit", profile_count_unit(info));
    set_text(json, "host", profile_get_string(profile, info->host));
    set_text(json, "target", profile_get_string(profile, info->target));
    set_text(json, "event", profile_get_string(profile, info->event));
    if (info->user_only)
        json_object_set_new_nocheck(json, "user_only", json_true());
}

static void set_window(json_t *json, const struct profile *profile, uint32_t index)
{
    size_t count;
    const struct profile_entry *entries = profile_get_entries(profile, index, &count);
    double samples = 0;
    for (size_t i = 0; i < count; i++)
        samples += entries[i].count;

    const struct profile_window *window = profile_get_window(profile, index);
    set_integer(json, "seq", window->seq);
    set_integer(json, "start_ms", window->start_ms);
    set_integer(json, "end_ms", window->end_ms);
    set_integer(json, "period_ns", window->period_ns);
    set_count(json, "samples", samples);
    set_integer(json, "lost", window->lost);
    if (window->missed_system_ns)
        set_integer(json, "missed_system_ns", window->missed_system_ns);
}

static void set_counts(json_t *json, const struct profile *profile, uint32_t window)
{
    g_autoptr(GString) table = g_string_new(NULL);
    size_t count;
    const struct profile_entry *entries = profile_get_entries(profile, window, &count);
    for (size_t i = 0; i < count; i++) {
        append_row(table, &(uint64_t){entries[i].stack}, 1);
        g_string_append_c(table, ' ');
        text_append_count(table, entries[i].count);
    }
    set_table(json, "counts", table);
}

static void set_task(json_t *json, const struct profile *profile, uint32_t id, bool with_thread)
{
    const struct profile_task *task = profile_get_task(profile, id);
    set_integer(json, "pid", task->pid);
    for (enum profile_label label = 0; label < LABEL_COUNT; label++)
        if (with_thread || label != LABEL_THREAD)
            set_text(json, profile_label_name(label),
                     profile_get_string(profile, task->labels[label]));
}

static json_t *add_array(json_t *object, const char *key)
{
    json_t *array = json_array();
    json_object_set_new_nocheck(object, key, array);
    return array;
}

static json_t *append_object(json_t *array)
{
    json_t *object = json_object();
    json_array_append_new(array, object);
    return object;
}

static void set_short_tables(json_t *json, const struct profile *profile)
{
    struct profile_sizes sizes = profile_sizes(profile);
    json_t *objects = add_array(json, "objects");
    for (uint32_t id = 1; id < sizes.objects; id++) {
        const struct profile_object *object = profile_get_object(profile, id);
        json_t *row = append_object(objects);
        set_text(row, "path", profile_get_string(profile, object->path));
        set_text(row, "build_id", profile_get_string(profile, object->build_id));
    }
    json_t *tasks = add_array(json, "tasks");
    for (uint32_t id = 1; id < sizes.tasks; id++)
        set_task(append_object(tasks), profile, id, true);
    json_t *strings = add_array(json, "strings");
    for (uint32_t id = 1; id < sizes.strings; id++)
        json_array_append_new(strings, json_string_nocheck(profile_get_string(profile, id)));
}

static void set_long_tables(json_t *json, const struct profile *profile)
{
    struct profile_sizes sizes = profile_sizes(profile);
    g_autoptr(GString) table = g_string_new(NULL);
    for (uint32_t id = 1; id < sizes.frames; id++) {
        const struct profile_frame *frame = profile_get_frame(profile, id);
        uint64_t row[] = {frame->kind, frame->object, frame->address,
                          frame->name, frame->file,   frame->line};
        append_row(table, row, G_N_ELEMENTS(row));
    }
    set_table(json, "frames", table);

    for (uint32_t id = 1; id < sizes.nodes; id++) {
        const struct profile_node *node = profile_get_node(profile, id);
        uint64_t row[] = {id - node->caller, node->frame};
        append_row(table, row, G_N_ELEMENTS(row));
    }
    set_table(json, "nodes", table);

    for (uint32_t id = 1; id < sizes.stacks; id++) {
        const struct profile_stack *stack = profile_get_stack(profile, id);
        uint64_t row[] = {stack->node, stack->task, stack->incomplete};
        append_row(table, row, G_N_ELEMENTS(row));
    }
    set_table(json, "stacks", table);
}

static void set_tables(json_t *json, const struct profile *profile)
{
    json_t *tables = json_object();
    set_short_tables(tables, profile);
    set_long_tables(tables, profile);
    json_object_set_new_nocheck(json, "tables", tables);
}

static void set_folded_stacks(json_t *json, const struct profile *profile, bool threads)
{
    struct key {
        uint32_t leaf, pid;
    };
    struct line {
        uint32_t task;
        double count;
    };

    size_t count;
    const struct profile_entry *entries = profile_get_entries(profile, 0, &count);
    g_autoptr(Profile) tree = profile_new();
    g_autoptr(Folder) folder =
        folder_new(tree, profile, &(struct fold_options){.threads = threads});
    g_autofree struct line *lines = g_new0(struct line, count + 1);
    struct intern keys;
    intern_init(&keys, sizeof(struct key));
    for (size_t i = 0; i < count; i++) {
        uint32_t task = profile_get_stack(profile, entries[i].stack)->task;
        struct key key = {folder_add(folder, entries[i].stack),
                          profile_get_task(profile, task)->pid};
        struct line *line = &lines[intern_add(&keys, &key)];
        line->task = task;
        line->count += entries[i].count;
    }

    json_t *stacks = add_array(json, "stacks");
    g_autoptr(GString) text = g_string_new(NULL);
    for (uint32_t id = 1; id < keys.count; id++) {
        const struct key *key = intern_get(&keys, id);
        json_t *row = append_object(stacks);
        folded_append_stack(text, tree, key->leaf);
        set_table(row, "stack", text);
        set_count(row, "count", lines[id].count);
        set_task(row, profile, lines[id].task, threads);
    }
    intern_clear(&keys);
}

json_t *profile_window_to_json(const struct profile *profile, uint32_t window,
                               const struct filter *filter, enum window_form form)
{
    g_autoptr(Profile) selected = NULL;
    if (profile_sizes(profile).windows > 1 || filter_selects_tasks(filter))
        profile = selected = profile_select(profile, window, filter);

    json_t *json = json_object();
    set_text(json, "type", "window");
    set_window(json, profile, 0);
    set_info(json, profile);
    if (form == WINDOW_DETAIL) {
        set_tables(json, profile);
        set_counts(json, profile, 0);
    } else {
        set_folded_stacks(json, profile, form == WINDOW_FOLDED_BY_THREAD);
    }
    return json;
}

json_t *profile_to_json(const struct profile *profile)
{
    json_t *json = json_object();
    set_text(json, "format", PROFILE_FORMAT_NAME);
    set_integer(json, "version", PROFILE_FORMAT_VERSION);
    set_info(json, profile);
    json_t *windows = add_array(json, "windows");
    for (uint32_t i = 0; i < profile_sizes(profile).windows; i++) {
        json_t *window = append_object(windows);
        set_window(window, profile, i);
        set_counts(window, profile, i);
    }
    set_tables(json, profile);
    return json;
}
