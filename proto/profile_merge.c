#include "proto/profile_merge.h"

#include <string.h>

/* Hosts and targets are listed up to this length. */
#define MAX_LIST_LENGTH 200

struct profile_copier {
    struct profile *into;
    const struct profile *from;
    uint32_t *strings, *frames, *nodes, *tasks; /* by id in `from`; 0 until copied */
    GArray *path;
};

struct profile_copier *profile_copier_new(struct profile *into, const struct profile *from)
{
    struct profile_sizes sizes = profile_sizes(from);
    struct profile_copier *copier = g_new(struct profile_copier, 1);
    *copier = (struct profile_copier){
        .into = into,
        .from = from,
        .strings = g_new0(uint32_t, sizes.strings),
        .frames = g_new0(uint32_t, sizes.frames),
        .nodes = g_new0(uint32_t, sizes.nodes),
        .tasks = g_new0(uint32_t, sizes.tasks),
        .path = g_array_new(false, false, sizeof(uint32_t)),
    };
    return copier;
}

void profile_copier_free(struct profile_copier *copier)
{
    g_free(copier->strings);
    g_free(copier->frames);
    g_free(copier->nodes);
    g_free(copier->tasks);
    g_array_unref(copier->path);
    g_free(copier);
}

uint32_t profile_copy_string(struct profile_copier *copier, uint32_t id)
{
    if (id && !copier->strings[id])
        copier->strings[id] =
            profile_add_string(copier->into, profile_get_string(copier->from, id));
    return copier->strings[id];
}

uint32_t profile_copy_object(struct profile_copier *copier, uint32_t id)
{
    struct profile_object object = *profile_get_object(copier->from, id);
    object.path = profile_copy_string(copier, object.path);
    object.build_id = profile_copy_string(copier, object.build_id);
    return profile_add_object(copier->into, &object);
}

uint32_t profile_copy_frame(struct profile_copier *copier, uint32_t id)
{
    if (!copier->frames[id]) {
        struct profile_frame frame = *profile_get_frame(copier->from, id);
        frame.object = profile_copy_object(copier, frame.object);
        frame.name = profile_copy_string(copier, frame.name);
        frame.file = profile_copy_string(copier, frame.file);
        copier->frames[id] = profile_add_frame(copier->into, &frame);
    }
    return copier->frames[id];
}

static uint32_t copy_node(struct profile_copier *copier, uint32_t id)
{
    g_array_set_size(copier->path, 0);
    for (; id && !copier->nodes[id]; id = profile_get_node(copier->from, id)->caller)
        g_array_append_val(copier->path, id);

    uint32_t copy = copier->nodes[id];
    for (guint i = copier->path->len; i-- > 0;) {
        id = g_array_index(copier->path, uint32_t, i);
        uint32_t frame = profile_copy_frame(copier, profile_get_node(copier->from, id)->frame);
        copy = copier->nodes[id] = profile_add_node(copier->into, copy, frame);
    }
    return copy;
}

uint32_t profile_copy_task(struct profile_copier *copier, uint32_t id)
{
    if (!copier->tasks[id]) {
        struct profile_task task = *profile_get_task(copier->from, id);
        for (size_t i = 0; i < LABEL_COUNT; i++)
            task.labels[i] = profile_copy_string(copier, task.labels[i]);
        copier->tasks[id] = profile_add_task(copier->into, &task);
    }
    return copier->tasks[id];
}

uint32_t profile_copy_stack(struct profile_copier *copier, uint32_t id)
{
    struct profile_stack stack = *profile_get_stack(copier->from, id);
    stack.node = copy_node(copier, stack.node);
    stack.task = profile_copy_task(copier, stack.task);
    stack.incomplete = profile_copy_string(copier, stack.incomplete);
    return profile_add_stack(copier->into, &stack);
}

/* Adds `item` to the comma-separated list that is string `list`. */
static uint32_t add_to_list(struct profile *profile, uint32_t list, const char *item)
{
    if (!list)
        return profile_add_string(profile, item);
    const char *old = profile_get_string(profile, list);
    g_autofree char *haystack = g_strconcat(", ", old, ",", NULL);
    g_autofree char *needle = g_strconcat(", ", item, ",", NULL);
    if (!*item || strstr(haystack, needle) || g_str_has_suffix(old, ", ..."))
        return list;
    g_autofree char *longer =
        g_strconcat(old, ", ", strlen(old) < MAX_LIST_LENGTH ? item : "...", NULL);
    return profile_add_string(profile, longer);
}

static void merge_info(struct profile *into, const struct profile *from)
{
    struct profile_info *info = profile_info(into);
    const struct profile_info *added = profile_get_info(from);
    info->kind = added->kind;
    info->counts_events |= added->counts_events;
    info->user_only |= added->user_only;
    info->host = add_to_list(into, info->host, profile_get_string(from, added->host));
    if (!info->event)
        info->event = profile_add_string(into, profile_get_string(from, added->event));
    info->target = add_to_list(into, info->target, profile_get_string(from, added->target));
}

static void copy_windows(struct profile *into, const struct profile *from, uint32_t first,
                         uint32_t end, const struct filter *filter)
{
    struct profile_sizes sizes = profile_sizes(from);
    g_autofree bool *wanted = g_new(bool, sizes.tasks);
    for (uint32_t task = 0; task < sizes.tasks; task++)
        wanted[task] = filter_matches(filter, from, task);

    merge_info(into, from);
    g_autoptr(ProfileCopier) copier = profile_copier_new(into, from);
    g_autofree uint32_t *stacks = g_new0(uint32_t, sizes.stacks);
    for (uint32_t window = first; window < end; window++) {
        profile_add_window(into, profile_get_window(from, window));
        size_t count;
        const struct profile_entry *entries = profile_get_entries(from, window, &count);
        for (size_t i = 0; i < count; i++) {
            uint32_t stack = entries[i].stack;
            if (!wanted[profile_get_stack(from, stack)->task])
                continue;
            if (!stacks[stack])
                stacks[stack] = profile_copy_stack(copier, stack);
            profile_count(into, stacks[stack], entries[i].count);
        }
    }
}

bool profile_check_comparable(const struct profile *a, const struct profile *b, GError **error)
{
    const struct profile_info *first = profile_get_info(a), *second = profile_get_info(b);
    if (first->kind != second->kind) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL,
                    "%s and %s profiles count different things; choose one with --kind",
                    profile_kind_name(first->kind), profile_kind_name(second->kind));
        return false;
    }
    const char *event = profile_get_string(a, first->event);
    const char *other = profile_get_string(b, second->event);
    if (first->kind == PROFILE_CPU && *event && *other && strcmp(event, other) != 0) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL,
                    "profiles of %s and of %s count different things", event, other);
        return false;
    }
    return true;
}

bool profile_merge(struct profile *into, const struct profile *from, const struct filter *filter,
                   GError **error)
{
    if (!filter_matches_kind(filter, profile_get_info(from)->kind))
        return true;
    if (profile_sizes(into).windows > 0 && !profile_check_comparable(into, from, error))
        return false;
    copy_windows(into, from, 0, profile_sizes(from).windows, filter);
    return true;
}

struct profile *profile_select(const struct profile *from, uint32_t window,
                               const struct filter *filter)
{
    struct profile *selected = profile_new();
    copy_windows(selected, from, window, window + 1, filter);
    return selected;
}
