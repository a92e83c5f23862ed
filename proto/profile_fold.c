#include "proto/profile_fold.h"

#include <string.h>

#include "proto/text.h"

#define LEFT_OUT UINT32_MAX
#define USUAL_DEPTH 64

/* Where a node of the source went when it was last folded, which was below `base`. */
struct placement {
    uint32_t base, node;
};

struct folded_frame {
    uint32_t id;
    enum frame_kind source_kind;
};

struct folder {
    struct profile *tree;
    const struct profile *source;
    struct fold_options options;
    struct folded_frame *frames; /* by source string, since many addresses have one name */
    uint32_t *processes;         /* by source task */
    struct placement *placed;    /* by source node */
    GArray *origins;             /* by tree node */
    GArray *path;
};

struct folder *folder_new(struct profile *tree, const struct profile *source,
                          const struct fold_options *options)
{
    struct profile_sizes sizes = profile_sizes(source);
    struct folder *folder = g_new(struct folder, 1);
    *folder = (struct folder){
        .tree = tree,
        .source = source,
        .options = *options,
        .frames = g_new0(struct folded_frame, sizes.strings),
        .processes = g_new0(uint32_t, sizes.tasks),
        .placed = g_new0(struct placement, sizes.nodes),
        .origins = g_array_new(false, true, sizeof(uint32_t)),
        .path = g_array_new(false, false, sizeof(uint32_t)),
    };
    return folder;
}

void folder_free(struct folder *folder)
{
    g_free(folder->frames);
    g_free(folder->processes);
    g_free(folder->placed);
    g_array_unref(folder->origins);
    g_array_unref(folder->path);
    g_free(folder);
}

char *folded_name(const char *name)
{
    return g_strstrip(g_strdelimit(text_printable(name), ";", ':'));
}

static uint32_t add_frame(struct folder *folder, const char *text, enum frame_kind kind)
{
    const struct fold_options *options = &folder->options;
    g_autofree char *name = folded_name(text);
    if (kind < FRAME_PROCESS && options->rewrite &&
        !options->rewrite(name, &kind, options->context))
        return LEFT_OUT;
    struct profile_frame frame = {
        .name = profile_add_string(folder->tree, *name ? name : "[unknown]"),
        .kind = kind,
    };
    return profile_add_frame(folder->tree, &frame);
}

static uint32_t add_process(struct folder *folder, uint32_t task)
{
    if (!folder->processes[task]) {
        const uint32_t *labels = profile_get_task(folder->source, task)->labels;
        const char *comm = profile_get_string(folder->source, labels[LABEL_COMM]);
        const char *thread = profile_get_string(folder->source, labels[LABEL_THREAD]);
        g_autofree char *name = folder->options.threads && *thread
                                    ? g_strconcat(comm, "/", thread, NULL)
                                    : g_strdup(comm);
        folder->processes[task] =
            profile_add_node(folder->tree, 0, add_frame(folder, name, FRAME_PROCESS));
    }
    return folder->processes[task];
}

static uint32_t fold_frame(struct folder *folder, const struct profile_frame *frame)
{
    struct folded_frame *folded = &folder->frames[frame->name];
    if (!folded->id || folded->source_kind != frame->kind)
        *folded = (struct folded_frame){
            add_frame(folder, profile_get_string(folder->source, frame->name), frame->kind),
            frame->kind};
    return folded->id;
}

static uint32_t add_callee(struct folder *folder, uint32_t caller, uint32_t source_frame)
{
    uint32_t folded = fold_frame(folder, profile_get_frame(folder->source, source_frame));
    if (folded == LEFT_OUT ||
        (folder->options.join_repeats && folded == profile_get_node(folder->tree, caller)->frame))
        return caller;

    uint32_t node = profile_add_node(folder->tree, caller, folded);
    if (node >= folder->origins->len)
        g_array_set_size(folder->origins, node + node / 8 + 1);
    uint32_t *origin = &g_array_index(folder->origins, uint32_t, node);
    if (!*origin)
        *origin = source_frame;
    return node;
}

uint32_t folder_add(struct folder *folder, uint32_t stack)
{
    const struct profile_stack *found = profile_get_stack(folder->source, stack);
    uint32_t base = add_process(folder, found->task);
    if (found->incomplete) {
        g_autofree char *mark = g_strconcat(
            "[incomplete:", profile_get_string(folder->source, found->incomplete), "]", NULL);
        base = profile_add_node(folder->tree, base, add_frame(folder, mark, FRAME_INCOMPLETE));
    }

    g_array_set_size(folder->path, 0);
    uint32_t id = found->node;
    for (; id && folder->placed[id].base != base; id = profile_get_node(folder->source, id)->caller)
        g_array_append_val(folder->path, id);

    uint32_t node = id ? folder->placed[id].node : base;
    for (guint i = folder->path->len; i-- > 0;) {
        id = g_array_index(folder->path, uint32_t, i);
        node = add_callee(folder, node, profile_get_node(folder->source, id)->frame);
        folder->placed[id] = (struct placement){base, node};
    }
    return node;
}

uint32_t folder_origin(const struct folder *folder, uint32_t node)
{
    return node < folder->origins->len ? g_array_index(folder->origins, uint32_t, node) : 0;
}

const char *folded_suffix(enum frame_kind kind)
{
    switch (kind) {
    case FRAME_KERNEL:
        return "_[k]";
    case FRAME_INLINED:
        return "_[i]";
    case FRAME_JIT:
        return "_[j]";
    default:
        return "";
    }
}

void folded_append_frame(GString *text, const struct profile *tree, uint32_t node)
{
    const struct profile_node *found = profile_get_node(tree, node);
    const struct profile_frame *frame = profile_get_frame(tree, found->frame);
    if (found->caller)
        g_string_append_c(text, ';');
    g_string_append(text, profile_get_string(tree, frame->name));
    if (frame->kind != FRAME_USER)
        g_string_append(text, folded_suffix(frame->kind));
}

void folded_append_stack(GString *text, const struct profile *tree, uint32_t leaf)
{
    g_autoptr(GArray) path = g_array_sized_new(false, false, sizeof leaf, USUAL_DEPTH);
    for (uint32_t id = leaf; id; id = profile_get_node(tree, id)->caller)
        g_array_append_val(path, id);
    for (guint i = path->len; i-- > 0;)
        folded_append_frame(text, tree, g_array_index(path, uint32_t, i));
}
