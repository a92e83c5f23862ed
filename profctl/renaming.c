#include "profctl/renaming.h"

#include <fts.h>
#include <string.h>

#include "profctl/capture/link.h"
#include "proto/profile_merge.h"

/* These keep a request within the protocol's limit. */
#define ADDRESSES_PER_REQUEST 2500
#define MAX_LIST_BYTES 8000
#define MAX_FILES_SEARCHED 200000

struct renaming {
    const struct profile *from;
    struct profile *into;
    struct profile_copier *copier;
    struct link *link;
    GPtrArray *debug_files; /* every path under the debug directory */
    json_t **names;         /* by frame of `from`: [[function, file, line], ...], or NULL */
};

static GPtrArray *list_files(const char *directory)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    FTS *tree = directory ? fts_open((char *[]){(char *)directory, NULL},
                                     FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL)
                          : NULL;
    if (!tree)
        return paths;
    for (FTSENT *entry; paths->len < MAX_FILES_SEARCHED && (entry = fts_read(tree));)
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
            g_ptr_array_add(paths, g_strdup(entry->fts_path));
    fts_close(tree);
    return paths;
}

/* app, app.debug and app-unstripped, at any depth. The daemon checks their build IDs. */
static json_t *similar_files(const struct renaming *renaming, const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    json_t *files = json_array();
    size_t bytes = 0;
    for (unsigned i = 0; i < renaming->debug_files->len && bytes < MAX_LIST_BYTES; i++) {
        const char *file = renaming->debug_files->pdata[i], *own_name = strrchr(file, '/') + 1;
        if (g_str_has_prefix(own_name, name) && !g_ascii_isalpha(own_name[strlen(name)]) &&
            json_array_append_new(files, json_string(file)) == 0)
            bytes += strlen(file);
    }
    return files;
}

/* Whether a name only says where in its file a function starts. */
static bool is_nameless(const char *name)
{
    const char *offset = g_strrstr(name, "+0x");
    return g_str_equal(name, "[plt]") ||
           (offset && !offset[3 + strspn(offset + 3, "0123456789abcdef")]);
}

static const char *field(const json_t *names, size_t depth, size_t number)
{
    const char *text = json_string_value(json_array_get(json_array_get(names, depth), number));
    return text ? text : "";
}

static bool is_better(const struct profile *profile, uint32_t frame, const json_t *names)
{
    bool has_lines = *field(names, json_array_size(names) - 1, 1);
    return has_lines ||
           (is_nameless(profile_get_string(profile, profile_get_frame(profile, frame)->name)) &&
            *field(names, 0, 0) && !is_nameless(field(names, 0, 0)));
}

static json_t *ask(struct renaming *renaming, const struct profile_object *object,
                   const uint32_t *frames, size_t count, GError **error)
{
    const struct profile *profile = renaming->from;
    const char *path = profile_get_string(profile, object->path);
    json_t *addresses = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(
            addresses, json_integer((json_int_t)profile_get_frame(profile, frames[i])->address));
    json_t *request =
        json_pack("{ss ss ss* so so}", "op", "name", "path", path, "build_id",
                  object->build_id ? profile_get_string(profile, object->build_id) : NULL,
                  "addresses", addresses, "files", similar_files(renaming, path));
    return client_send(renaming->link->client, request, error) ? link_receive(renaming->link, error)
                                                               : NULL;
}

static void note_outcome(const struct profile *profile, const struct profile_object *object,
                         const GArray *frames, bool found)
{
    const char *path = profile_get_string(profile, object->path);
    bool needed = false;
    for (unsigned i = 0; i < frames->len; i++)
        needed |= is_nameless(profile_get_string(
            profile, profile_get_frame(profile, g_array_index(frames, uint32_t, i))->name));
    if (!found && needed && path[0] == '/')
        cli_note("no file found for %s%s%s", path, object->build_id ? " with build ID " : "",
                 profile_get_string(profile, object->build_id));
    else if (found && !object->build_id)
        cli_note("%s has no build ID, so the file of that name is taken on trust", path);
}

static bool name_object(struct renaming *renaming, uint32_t id, const GArray *frames,
                        GError **error)
{
    const struct profile_object *object = profile_get_object(renaming->from, id);
    bool found = true;
    for (size_t first = 0; first < frames->len && found; first += ADDRESSES_PER_REQUEST) {
        const uint32_t *part = &g_array_index(frames, uint32_t, first);
        size_t count = MIN(frames->len - first, ADDRESSES_PER_REQUEST);
        json_auto_t *reply = ask(renaming, object, part, count, error);
        if (!reply)
            return false;
        found = json_is_true(json_object_get(reply, "found"));
        for (size_t i = 0; i < count; i++) {
            json_t *names = json_array_get(json_object_get(reply, "names"), i);
            if (is_better(renaming->from, part[i], names))
                renaming->names[part[i]] = json_incref(names);
        }
    }
    note_outcome(renaming->from, object, frames, found);
    return true;
}

static bool name_objects(struct renaming *renaming, GError **error)
{
    struct profile_sizes sizes = profile_sizes(renaming->from);
    g_autoptr(GPtrArray) by_object = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (uint32_t id = 0; id < sizes.objects; id++)
        g_ptr_array_add(by_object, g_array_new(false, false, sizeof id));
    for (uint32_t id = 1; id < sizes.frames; id++) {
        const struct profile_frame *frame = profile_get_frame(renaming->from, id);
        if (frame->kind == FRAME_USER)
            g_array_append_val(by_object->pdata[frame->object], id);
    }
    for (uint32_t id = 1; id < sizes.objects; id++) {
        const GArray *frames = by_object->pdata[id];
        if (frames->len > 0 && !name_object(renaming, id, frames, error))
            return false;
    }
    return true;
}

static uint32_t add_renamed(struct renaming *renaming, uint32_t node, uint32_t id)
{
    const struct profile_frame *old = profile_get_frame(renaming->from, id);
    const json_t *names = renaming->names[id];
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *function = field(names, i, 0);
        struct profile_frame frame = {
            .address = old->address,
            .object = profile_copy_object(renaming->copier, old->object),
            .name = i == 0 && is_nameless(function)
                        ? profile_copy_string(renaming->copier, old->name)
                        : profile_add_string(renaming->into, function),
            .file = profile_add_string(renaming->into, field(names, i, 1)),
            .line = json_integer_value(json_array_get(json_array_get(names, i), 2)),
            .kind = i == 0 ? FRAME_USER : FRAME_INLINED,
        };
        node = profile_add_node(renaming->into, node, profile_add_frame(renaming->into, &frame));
    }
    return node;
}

/* Returns each node's counterpart. A node comes after its caller. */
static uint32_t *copy_nodes(struct renaming *renaming)
{
    uint32_t count = profile_sizes(renaming->from).nodes;
    uint32_t *nodes = g_new0(uint32_t, count);
    g_autofree bool *renamed = g_new0(bool, count);
    for (uint32_t id = 1; id < count; id++) {
        const struct profile_node *node = profile_get_node(renaming->from, id);
        bool inlined = profile_get_frame(renaming->from, node->frame)->kind == FRAME_INLINED;
        renamed[id] = inlined ? renamed[node->caller] : renaming->names[node->frame] != NULL;
        if (!renamed[id])
            nodes[id] = profile_add_node(renaming->into, nodes[node->caller],
                                         profile_copy_frame(renaming->copier, node->frame));
        else
            nodes[id] = inlined ? nodes[node->caller]
                                : add_renamed(renaming, nodes[node->caller], node->frame);
    }
    return nodes;
}

static void copy_counts(struct renaming *renaming)
{
    struct profile_copier *copier = renaming->copier;
    g_autofree uint32_t *nodes = copy_nodes(renaming);
    struct profile_info *info = profile_info(renaming->into);
    *info = *profile_get_info(renaming->from);
    info->host = profile_copy_string(copier, info->host);
    info->target = profile_copy_string(copier, info->target);
    info->event = profile_copy_string(copier, info->event);

    for (uint32_t window = 0; window < profile_sizes(renaming->from).windows; window++) {
        size_t count;
        const struct profile_entry *entries = profile_get_entries(renaming->from, window, &count);
        profile_add_window(renaming->into, profile_get_window(renaming->from, window));
        for (size_t i = 0; i < count; i++) {
            struct profile_stack stack = *profile_get_stack(renaming->from, entries[i].stack);
            stack.node = nodes[stack.node];
            stack.task = profile_copy_task(copier, stack.task);
            stack.incomplete = profile_copy_string(copier, stack.incomplete);
            profile_count(renaming->into, profile_add_stack(renaming->into, &stack),
                          entries[i].count);
        }
    }
}

static bool add_directory(GStrvBuilder *arguments, const char *option, const char *directory,
                          GError **error)
{
    if (!directory)
        return true;
    if (!g_file_test(directory, G_FILE_TEST_IS_DIR)) {
        g_set_error(error, CLI_ERROR, EXIT_NOT_FOUND, "%s: %s is not a directory", option,
                    directory);
        return false;
    }
    g_strv_builder_add_many(arguments, option, directory, NULL);
    return true;
}

struct profile *renaming_apply(const struct profile *profile, const char *sysroot,
                               const char *debug_dir, GError **error)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    if (!add_directory(builder, "--sysroot", sysroot, error) ||
        !add_directory(builder, "--debug-dir", debug_dir, error))
        return NULL;
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    g_autoptr(Link) link = link_open_private((const char *const *)arguments, error);
    if (!link)
        return NULL;
    if (profile_sizes(profile).objects <= 1)
        cli_note(
            "the profile has no addresses to name; folded stacks lose them, and JSON keeps them");

    g_autoptr(Profile) renamed = profile_new();
    g_autoptr(ProfileCopier) copier = profile_copier_new(renamed, profile);
    g_autoptr(GPtrArray) debug_files = list_files(debug_dir);
    g_autofree json_t **names = g_new0(json_t *, profile_sizes(profile).frames);
    struct renaming renaming = {profile, renamed, copier, link, debug_files, names};
    bool named = name_objects(&renaming, error);
    if (named)
        copy_counts(&renaming);
    for (uint32_t id = 0; id < profile_sizes(profile).frames; id++)
        json_decref(names[id]);
    return named ? g_steal_pointer(&renamed) : NULL;
}
