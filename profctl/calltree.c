#include "profctl/calltree.h"

#include <string.h>

#include "proto/profile_totals.h"

static int compare_heaviest_first(const void *a, const void *b, void *counts)
{
    double first = ((double *)counts)[*(const uint32_t *)a];
    double second = ((double *)counts)[*(const uint32_t *)b];
    return (first < second) - (first > second);
}

static void fold_side(struct calltree *tree, const struct profile *profile,
                      const struct fold_options *options)
{
    uint32_t stacks = profile_sizes(profile).stacks;
    struct calltree_side *side = &tree->sides[tree->side_count++];
    side->profile = profile;
    side->folder = folder_new(tree->names, profile, options);
    side->counts = profile_totals(profile);
    side->leaves = g_new0(uint32_t, stacks);

    /* Heaviest first, so that a node's origin, and with it its line, is from its heaviest stack. */
    g_autofree uint32_t *order = g_new(uint32_t, stacks);
    for (uint32_t stack = 0; stack < stacks; stack++)
        order[stack] = stack;
    if (profile_sizes(profile).objects > 1)
        g_qsort_with_data(order, (int)stacks, sizeof *order, compare_heaviest_first, side->counts);
    for (uint32_t i = 0; i < stacks; i++)
        if (side->counts[order[i]] > 0)
            side->leaves[order[i]] = folder_add(side->folder, order[i]);
}

static void sum_side(const struct calltree *tree, struct calltree_side *side)
{
    side->self = g_new0(double, tree->size);
    side->total = g_new0(double, tree->size);
    for (uint32_t stack = 0, end = profile_sizes(side->profile).stacks; stack < end; stack++) {
        side->self[side->leaves[stack]] += side->counts[stack];
        side->total[side->leaves[stack]] += side->counts[stack];
    }
    for (uint32_t node = tree->size; node-- > 1;)
        side->total[calltree_caller(tree, node)] += side->total[node];
}

static int compare_names(const void *a, const void *b, void *tree)
{
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    int order = strcmp(calltree_name(tree, first), calltree_name(tree, second));
    return order ? order
                 : (int)calltree_frame(tree, first)->kind - (int)calltree_frame(tree, second)->kind;
}

static void sort_callees(struct calltree *tree, uint32_t node, GArray *scratch)
{
    g_array_set_size(scratch, 0);
    for (uint32_t callee = tree->first_callee[node]; callee; callee = tree->next_sibling[callee])
        g_array_append_val(scratch, callee);
    g_array_sort_with_data(scratch, compare_names, tree);

    uint32_t *link = &tree->first_callee[node];
    for (guint i = 0; i < scratch->len; i++) {
        *link = g_array_index(scratch, uint32_t, i);
        link = &tree->next_sibling[*link];
    }
    *link = 0;
}

static void link_callees(struct calltree *tree)
{
    tree->first_callee = g_new0(uint32_t, tree->size);
    tree->next_sibling = g_new0(uint32_t, tree->size);
    g_autoptr(GArray) scratch = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t node = tree->size; node-- > 0;) {
        if (tree->next_sibling[tree->first_callee[node]])
            sort_callees(tree, node, scratch);
        if (node) {
            uint32_t caller = calltree_caller(tree, node);
            tree->next_sibling[node] = tree->first_callee[caller];
            tree->first_callee[caller] = node;
        }
    }
}

struct calltree *calltree_new(const struct profile *first, const struct profile *second,
                              const struct fold_options *options)
{
    struct calltree *tree = g_new0(struct calltree, 1);
    tree->names = profile_new();
    fold_side(tree, first, options);
    if (second)
        fold_side(tree, second, options);
    tree->size = profile_sizes(tree->names).nodes;
    for (unsigned side = 0; side < tree->side_count; side++)
        sum_side(tree, &tree->sides[side]);
    link_callees(tree);
    return tree;
}

void calltree_free(struct calltree *tree)
{
    if (!tree)
        return;
    for (struct calltree_side *side = tree->sides; side < tree->sides + tree->side_count; side++) {
        folder_free(side->folder);
        g_free(side->counts);
        g_free(side->leaves);
        g_free(side->self);
        g_free(side->total);
    }
    profile_free(tree->names);
    g_free(tree->first_callee);
    g_free(tree->next_sibling);
    g_free(tree);
}

bool calltree_step(const struct calltree *tree, struct calltree_walk *walk, bool descend)
{
    if (descend && tree->first_callee[walk->node]) {
        walk->node = tree->first_callee[walk->node];
        walk->depth++;
        return true;
    }
    for (; walk->node && !tree->next_sibling[walk->node]; walk->depth--)
        walk->node = calltree_caller(tree, walk->node);
    walk->node = tree->next_sibling[walk->node];
    return walk->node != 0;
}
