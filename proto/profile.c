#include "proto/profile.h"

#include <math.h>
#include <string.h>

#include "proto/intern.h"

struct window {
    struct profile_window fields;
    size_t first_entry;
};

struct profile {
    struct profile_info info;
    GStringChunk *text;
    GPtrArray *strings;
    GHashTable *string_ids;
    struct intern objects, frames, nodes, tasks, stacks;
    GArray *windows;      /* struct window */
    GArray *entries;      /* struct profile_entry, window after window */
    GArray *latest_entry; /* by stack: where in `entries` it was last counted */
};

static const char *const kind_names[] = {
    [PROFILE_CPU] = "cpu",
    [PROFILE_OFF_CPU] = "off-cpu",
    [PROFILE_WALL] = "wall",
};

const char *profile_kind_name(enum profile_kind kind)
{
    return kind_names[kind];
}

bool profile_kind_parse(const char *name, enum profile_kind *kind, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(kind_names); i++) {
        if (g_strcmp0(name, kind_names[i]) == 0) {
            *kind = (enum profile_kind)i;
            return true;
        }
    }
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL, "the kind must be cpu, off-cpu or wall");
    return false;
}

const char *profile_count_unit(const struct profile_info *info)
{
    if (info->kind != PROFILE_CPU)
        return "microseconds";
    return info->counts_events ? "events" : "samples";
}

const char *profile_label_name(enum profile_label label)
{
    static const char *const names[LABEL_COUNT] = {
        [LABEL_COMM] = "comm",
        [LABEL_THREAD] = "thread",
        [LABEL_CGROUP] = "cgroup",
        [LABEL_UNIT] = "unit",
        [LABEL_CONTAINER] = "container",
        [LABEL_NAMESPACE] = "namespace",
        [LABEL_POD] = "pod",
        [LABEL_CONTAINER_NAME] = "container_name",
    };
    return names[label];
}

struct profile *profile_new(void)
{
    struct profile *profile = g_new0(struct profile, 1);
    profile->text = g_string_chunk_new(16384);
    profile->strings = g_ptr_array_new();
    profile->string_ids = g_hash_table_new(g_str_hash, g_str_equal);
    g_ptr_array_add(profile->strings, g_string_chunk_insert(profile->text, ""));
    intern_init(&profile->objects, sizeof(struct profile_object));
    intern_init(&profile->frames, sizeof(struct profile_frame));
    intern_init(&profile->nodes, sizeof(struct profile_node));
    intern_init(&profile->tasks, sizeof(struct profile_task));
    intern_init(&profile->stacks, sizeof(struct profile_stack));
    profile->windows = g_array_new(false, false, sizeof(struct window));
    profile->entries = g_array_new(false, false, sizeof(struct profile_entry));
    profile->latest_entry = g_array_new(false, true, sizeof(guint));
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    g_string_chunk_free(profile->text);
    g_ptr_array_unref(profile->strings);
    g_hash_table_unref(profile->string_ids);
    intern_clear(&profile->objects);
    intern_clear(&profile->frames);
    intern_clear(&profile->nodes);
    intern_clear(&profile->tasks);
    intern_clear(&profile->stacks);
    g_array_unref(profile->windows);
    g_array_unref(profile->entries);
    g_array_unref(profile->latest_entry);
    g_free(profile);
}

struct profile_info *profile_info(struct profile *profile)
{
    return &profile->info;
}

uint32_t profile_add_string(struct profile *profile, const char *text)
{
    if (!text || !*text)
        return 0;
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(profile->string_ids, text));
    if (id)
        return id;
    if (!g_utf8_validate(text, -1, NULL)) {
        g_autofree char *valid = g_utf8_make_valid(text, -1);
        return profile_add_string(profile, valid);
    }
    char *copy = g_string_chunk_insert(profile->text, text);
    id = profile->strings->len;
    g_ptr_array_add(profile->strings, copy);
    g_hash_table_insert(profile->string_ids, copy, GUINT_TO_POINTER(id));
    return id;
}

uint32_t profile_add_object(struct profile *profile, const struct profile_object *object)
{
    return intern_add(&profile->objects, object);
}

uint32_t profile_add_frame(struct profile *profile, const struct profile_frame *frame)
{
    /* The caller's padding, which is all at the end, may hold anything. */
    uint8_t record[sizeof *frame] = {0};
    memcpy(record, frame, offsetof(struct profile_frame, kind) + sizeof frame->kind);
    return intern_add(&profile->frames, record);
}

uint32_t profile_add_node(struct profile *profile, uint32_t caller_node, uint32_t frame)
{
    /* An empty frame under the root would be the root itself. */
    if (!frame) {
        struct profile_frame unknown = {.name = profile_add_string(profile, "[unknown]")};
        frame = profile_add_frame(profile, &unknown);
    }
    /* Most nodes are added right after their caller. Those are found there, and need no hashing. */
    struct profile_node node = {caller_node, frame};
    if (caller_node + 1 == profile->nodes.count)
        return intern_append(&profile->nodes, &node);
    const struct profile_node *next = intern_get(&profile->nodes, caller_node + 1);
    if (next->caller == caller_node && next->frame == frame)
        return caller_node + 1;
    return intern_add(&profile->nodes, &node);
}

uint32_t profile_add_task(struct profile *profile, const struct profile_task *task)
{
    return intern_add(&profile->tasks, task);
}

uint32_t profile_add_stack(struct profile *profile, const struct profile_stack *stack)
{
    return intern_add(&profile->stacks, stack);
}

void profile_add_window(struct profile *profile, const struct profile_window *window)
{
    struct window added = {*window, profile->entries->len};
    g_array_append_val(profile->windows, added);
}

static struct window *last_window(struct profile *profile)
{
    g_assert(profile->windows->len > 0);
    return &g_array_index(profile->windows, struct window, profile->windows->len - 1);
}

struct profile_window *profile_last_window(struct profile *profile)
{
    return &last_window(profile)->fields;
}

void profile_count(struct profile *profile, uint32_t stack, double count)
{
    if (!(count > 0))
        return;
    if (stack >= profile->latest_entry->len)
        g_array_set_size(profile->latest_entry, profile->stacks.count);

    guint *latest = &g_array_index(profile->latest_entry, guint, stack);
    if (*latest >= last_window(profile)->first_entry && *latest < profile->entries->len) {
        struct profile_entry *entry =
            &g_array_index(profile->entries, struct profile_entry, *latest);
        if (entry->stack == stack) {
            entry->count = MIN(entry->count + count, PROFILE_MAX_COUNT);
            return;
        }
    }
    *latest = profile->entries->len;
    struct profile_entry entry = {stack, MIN(count, PROFILE_MAX_COUNT)};
    g_array_append_val(profile->entries, entry);
}

struct profile_sizes profile_sizes(const struct profile *profile)
{
    return (struct profile_sizes){
        .strings = profile->strings->len,
        .objects = profile->objects.count,
        .frames = profile->frames.count,
        .nodes = profile->nodes.count,
        .tasks = profile->tasks.count,
        .stacks = profile->stacks.count,
        .windows = profile->windows->len,
    };
}

const struct profile_info *profile_get_info(const struct profile *profile)
{
    return &profile->info;
}

const char *profile_get_string(const struct profile *profile, uint32_t id)
{
    return g_ptr_array_index(profile->strings, id);
}

const struct profile_object *profile_get_object(const struct profile *profile, uint32_t id)
{
    return intern_get(&profile->objects, id);
}

const struct profile_frame *profile_get_frame(const struct profile *profile, uint32_t id)
{
    return intern_get(&profile->frames, id);
}

const struct profile_node *profile_get_node(const struct profile *profile, uint32_t id)
{
    return intern_get(&profile->nodes, id);
}

const struct profile_task *profile_get_task(const struct profile *profile, uint32_t id)
{
    return intern_get(&profile->tasks, id);
}

const struct profile_stack *profile_get_stack(const struct profile *profile, uint32_t id)
{
    return intern_get(&profile->stacks, id);
}

const struct profile_window *profile_get_window(const struct profile *profile, uint32_t index)
{
    return &g_array_index(profile->windows, struct window, index).fields;
}

const struct profile_entry *profile_get_entries(const struct profile *profile, uint32_t window,
                                                size_t *count)
{
    const struct window *found = &g_array_index(profile->windows, struct window, window);
    size_t end = window + 1 < profile->windows->len ? found[1].first_entry : profile->entries->len;
    *count = end - found->first_entry;
    return *count ? &g_array_index(profile->entries, struct profile_entry, found->first_entry)
                  : NULL;
}

/* Adds windows `first` to `end` of `old` to `profile` as one, which has their shortest period. */
static void join_windows(struct profile *profile, const struct profile *old, uint32_t first,
                         uint32_t end)
{
    struct profile_window joined = *profile_get_window(old, first);
    for (uint32_t i = first + 1; i < end; i++) {
        const struct profile_window *window = profile_get_window(old, i);
        joined.seq = window->seq;
        joined.start_ms = MIN(joined.start_ms, window->start_ms);
        joined.end_ms = MAX(joined.end_ms, window->end_ms);
        joined.lost += window->lost;
        joined.missed_system_ns += window->missed_system_ns;
        if (window->period_ns && (!joined.period_ns || window->period_ns < joined.period_ns))
            joined.period_ns = window->period_ns;
    }
    profile_add_window(profile, &joined);

    for (uint32_t i = first; i < end; i++) {
        double weight = profile_window_weight(profile_get_window(old, i), joined.period_ns);
        size_t count;
        const struct profile_entry *entries = profile_get_entries(old, i, &count);
        /* Whole counts stay whole, and what rounding takes from one goes to the next. */
        double carried = 0;
        for (size_t j = 0; j < count; j++) {
            double exact = entries[j].count * weight + carried;
            double rounded = weight == 1 ? exact : round(exact);
            carried = exact - rounded;
            profile_count(profile, entries[j].stack, rounded);
        }
    }
}

void profile_limit_windows(struct profile *profile, uint32_t limit)
{
    if (profile->windows->len <= limit)
        return;
    struct profile old = {.windows = profile->windows, .entries = profile->entries};
    profile->windows = g_array_new(false, false, sizeof(struct window));
    profile->entries = g_array_new(false, false, sizeof(struct profile_entry));

    /* Join by time, so that repeated calls keep the windows even, and leave room for more. */
    uint32_t count = old.windows->len;
    int64_t start_ms = profile_get_window(&old, 0)->start_ms;
    int64_t span_ms = profile_get_window(&old, count - 1)->end_ms - start_ms;
    int64_t step_ms = MAX(span_ms, 0) / MAX(limit / 2, 1) + 1;
    for (uint32_t first = 0, end; first < count; first = end) {
        int64_t until_ms = profile_get_window(&old, first)->start_ms + step_ms;
        bool last = profile->windows->len + 1 >= limit;
        end = first + 1;
        while (end < count && (last || profile_get_window(&old, end)->start_ms < until_ms))
            end++;
        join_windows(profile, &old, first, end);
    }
    g_array_unref(old.windows);
    g_array_unref(old.entries);
}
