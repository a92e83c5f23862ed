#include "profctl/functions.h"

#include <string.h>

#include "proto/intern.h"

struct function_key {
    uint32_t name, kind;
};

struct tally {
    const struct calltree *tree;
    uint32_t *function_of; /* by frame; indexes `functions` */
    GArray *functions;
    uint32_t *active; /* by function: how often it is on `path` */
    GArray *path;     /* the functions counted for the nodes above the current one */
};

static void tally_init(struct tally *tally, const struct calltree *tree)
{
    uint32_t frames = profile_sizes(tree->names).frames;
    *tally = (struct tally){
        .tree = tree,
        .function_of = g_new0(uint32_t, frames),
        .functions = g_array_new(false, true, sizeof(struct function)),
        .active = g_new0(uint32_t, frames),
        .path = g_array_new(false, false, sizeof(uint32_t)),
    };
    g_array_set_size(tally->functions, frames);
    struct intern keys;
    intern_init(&keys, sizeof(struct function_key));
    for (uint32_t id = 1; id < frames; id++) {
        const struct profile_frame *frame = profile_get_frame(tree->names, id);
        enum frame_kind kind = frame->kind == FRAME_INLINED ? FRAME_USER : frame->kind;
        tally->function_of[id] = intern_add(&keys, &(struct function_key){frame->name, kind});
        g_array_index(tally->functions, struct function, tally->function_of[id]) =
            (struct function){.name = profile_get_string(tree->names, frame->name), .kind = kind};
    }
    intern_clear(&keys);
}

static uint32_t function_id(const struct tally *tally, uint32_t node)
{
    return tally->function_of[profile_get_node(tally->tree->names, node)->frame];
}

static struct function *function_at(const struct tally *tally, uint32_t node)
{
    return &g_array_index(tally->functions, struct function, function_id(tally, node));
}

/* Adds the node's total to function `id`, unless a node above it has done so. */
static void add_total(struct tally *tally, const struct calltree_walk *walk, uint32_t id)
{
    for (guint depth = walk->depth; depth < tally->path->len; depth++)
        tally->active[g_array_index(tally->path, uint32_t, depth)]--;
    g_array_set_size(tally->path, walk->depth + 1);
    g_array_index(tally->path, uint32_t, walk->depth) = id;
    if (tally->active[id]++ > 0)
        return;
    for (unsigned side = 0; side < tally->tree->side_count; side++)
        g_array_index(tally->functions, struct function, id).total[side] +=
            tally->tree->sides[side].total[walk->node];
}

static void add_self(const struct tally *tally, uint32_t node, struct function *function)
{
    for (unsigned side = 0; side < tally->tree->side_count; side++)
        function->self[side] += tally->tree->sides[side].self[node];
}

/* The node whose own time the counts that end at `leaf` are. */
static uint32_t find_owner(const struct calltree *tree, uint32_t leaf)
{
    if (calltree_frame(tree, leaf)->kind != FRAME_STATE)
        return leaf;
    uint32_t node = calltree_caller(tree, leaf);
    while (calltree_frame(tree, node)->kind == FRAME_KERNEL)
        node = calltree_caller(tree, node);
    return node;
}

static GArray *tally_finish(struct tally *tally, bool keep_processes)
{
    guint kept = 0;
    for (guint id = 1; id < tally->functions->len; id++) {
        struct function function = g_array_index(tally->functions, struct function, id);
        bool is_code = function.kind != FRAME_PROCESS && function.kind != FRAME_INCOMPLETE;
        const double *counts = is_code || keep_processes ? function.total : function.self;
        if (counts[BEFORE] + counts[AFTER] > 0)
            g_array_index(tally->functions, struct function, kept++) = function;
    }
    g_free(tally->function_of);
    g_free(tally->active);
    g_array_unref(tally->path);
    return g_array_set_size(tally->functions, kept);
}

GArray *functions_count(const struct calltree *tree)
{
    struct tally tally;
    tally_init(&tally, tree);
    struct calltree_walk walk = {0};
    do {
        add_total(&tally, &walk, function_id(&tally, walk.node));
        add_self(&tally, walk.node, function_at(&tally, find_owner(tree, walk.node)));
    } while (calltree_step(tree, &walk, true));
    return tally_finish(&tally, false);
}

static bool is_function(const struct tally *tally, uint32_t node, const char *name,
                        enum frame_kind kind)
{
    const struct function *function = function_at(tally, node);
    return node && function->kind == kind && strcmp(function->name, name) == 0;
}

GArray *functions_count_callers(const struct calltree *tree, const char *name, enum frame_kind kind)
{
    struct tally tally;
    tally_init(&tally, tree);
    struct calltree_walk walk = {0};
    do {
        bool called = is_function(&tally, walk.node, name, kind);
        add_total(&tally, &walk,
                  called ? function_id(&tally, calltree_caller(tree, walk.node)) : 0);
        uint32_t owner = find_owner(tree, walk.node);
        if (is_function(&tally, owner, name, kind))
            add_self(&tally, walk.node, function_at(&tally, calltree_caller(tree, owner)));
    } while (calltree_step(tree, &walk, true));
    return tally_finish(&tally, true);
}

static int compare_functions(const void *a, const void *b, void *by_total)
{
    const struct function *first = a, *second = b;
    double self = second->self[ONLY] - first->self[ONLY];
    double total = second->total[ONLY] - first->total[ONLY];
    double order = (*(bool *)by_total && total != 0) || self == 0 ? total : self;
    return order != 0 ? (order > 0) - (order < 0) : strcmp(first->name, second->name);
}

void functions_sort(GArray *functions, bool by_total)
{
    g_array_sort_with_data(functions, compare_functions, &by_total);
}
