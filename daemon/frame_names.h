/*
 * Gives each distinct address of a window its frames in a profile, asking for each file's names in
 * one batch. One thread's own. First say which frames are wanted, then resolve, then use them.
 */
#pragma once

#include "daemon/pipeline.h"
#include "proto/profile.h"
#include "unwind/symbols/jit_log.h"
#include "unwind/unwinder.h"

struct frame_names;

/* `jit_times` spans the window's samples of JIT code. For `thrifty`, see names.h. */
struct frame_names *frame_names_new(struct pipeline *pipeline, struct profile *profile,
                                    struct time_span jit_times, bool thrifty);
void frame_names_free(struct frame_names *names);

/* Returns a number for the frame, which is the same each time. */
uint32_t frame_names_want(struct frame_names *names, const struct frame *frame);

/*
 * May block for seconds. Returns true if some JIT addresses were reused during the window: then
 * want each frame again with its sample's time, and resolve again.
 */
bool frame_names_resolve(struct frame_names *names);
/* Returns the number to use in place of `frame` for a sample of that time. */
uint32_t frame_names_want_at(struct frame_names *names, uint32_t frame, uint64_t jit_time_ns);

/* Adds the frame, and what is inlined in it, under a node. Returns the innermost node. */
uint32_t frame_names_add_nodes(const struct frame_names *names, uint32_t caller_node,
                               uint32_t frame);
