/*
 * Folding: from stacks of addresses to the tree of names that folded text and flame graphs show.
 *
 * The tree is a profile of which only the strings, frames and nodes are used. Its frames have just
 * a kind and a name, which is printable and holds no semicolon. Under its root come processes,
 * under those the marks of incomplete stacks, then code. Several profiles may fold into one tree.
 */
#pragma once

#include "proto/profile.h"

struct fold_options {
    bool threads;      /* a process's frame reads "COMM/THREAD" */
    bool join_repeats; /* a function that calls itself is one frame */
    /*
     * If set, gets each of the source's frames with its folded_name(). It may change the kind and
     * shorten the name, or return false to leave the frame out.
     */
    bool (*rewrite)(char *name, enum frame_kind *kind, void *context);
    void *context;
};

typedef struct folder Folder;

/* `source` must not grow while the folder lives. */
struct folder *folder_new(struct profile *tree, const struct profile *source,
                          const struct fold_options *options);
void folder_free(struct folder *folder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Folder, folder_free)

/* Adds a stack of the source to the tree, and returns its leaf there. */
uint32_t folder_add(struct folder *folder, uint32_t stack);

/* The source's frame that made the folder add `node` to the tree; 0 if there is none. */
uint32_t folder_origin(const struct folder *folder, uint32_t node);

/* A name as one element of a stack. Free with g_free(). */
char *folded_name(const char *name);

/* "_[k]", "_[i]", "_[j]" or "". */
const char *folded_suffix(enum frame_kind kind);

/* Appends a node of the tree to its caller's text. */
void folded_append_frame(GString *text, const struct profile *tree, uint32_t node);

/* Appends "process;root;...;leaf" for a node of the tree. */
void folded_append_stack(GString *text, const struct profile *tree, uint32_t leaf);
