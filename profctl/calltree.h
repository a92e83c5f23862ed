/*
 * The tree that a flame graph draws, with counts from one profile or from the two sides of a
 * comparison. Its nodes and frames are those of `names` (see proto/profile_fold.h); node 0 is the
 * root, and a node's callees are in order of name.
 */
#pragma once

#include "proto/profile_fold.h"

enum side {
    BEFORE,
    AFTER,
    SIDE_COUNT
};
/* The only side of a tree made from one profile. */
#define ONLY BEFORE

struct calltree_side {
    const struct profile *profile;
    struct folder *folder;
    double *counts;       /* by stack of `profile` */
    uint32_t *leaves;     /* by stack of `profile`; 0 if it has no count */
    double *self, *total; /* by node */
};

typedef struct calltree {
    struct profile *names;
    uint32_t size;
    uint32_t *first_callee, *next_sibling; /* by node; 0 if there is none */
    unsigned side_count;
    struct calltree_side sides[SIDE_COUNT];
} Calltree;

/* `second` may be NULL. The profiles must outlive the tree, unchanged. */
struct calltree *calltree_new(const struct profile *first, const struct profile *second,
                              const struct fold_options *options);
void calltree_free(struct calltree *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Calltree, calltree_free)

static inline uint32_t calltree_caller(const struct calltree *tree, uint32_t node)
{
    return profile_get_node(tree->names, node)->caller;
}

static inline const struct profile_frame *calltree_frame(const struct calltree *tree, uint32_t node)
{
    return profile_get_frame(tree->names, profile_get_node(tree->names, node)->frame);
}

static inline const char *calltree_name(const struct calltree *tree, uint32_t node)
{
    return node ? profile_get_string(tree->names, calltree_frame(tree, node)->name) : "all";
}

/* A walk that meets each node before its callees. Start from a zeroed one, which is at the root. */
struct calltree_walk {
    uint32_t node, depth;
};

/* Moves on, past the node's callees unless `descend`. Returns false after the last node. */
bool calltree_step(const struct calltree *tree, struct calltree_walk *walk, bool descend);
