/*
 * Gives each distinct address of a window its frames in a profile, asking for each file's names in
 * one batch. One thread's own. First say which frames are wanted, then resolve, then use them.
 */
#pragma once

#include "daemon/pipeline.h"
#include "proto/profile.h"
#include "unwind/unwinder.h"

struct frame_names;

struct frame_names *frame_names_new(struct pipeline *pipeline, struct profile *profile);
void frame_names_free(struct frame_names *names);

/* `frame` must outlive `names`. */
void frame_names_want(struct frame_names *names, const struct frame *frame);

/* May block for seconds. */
void frame_names_resolve(struct frame_names *names);

/* Adds the frame, and what is inlined in it, under a node. Returns the innermost node. */
uint32_t frame_names_add_nodes(const struct frame_names *names, uint32_t caller_node,
                               const struct frame *frame);
