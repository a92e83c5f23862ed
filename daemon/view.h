/*
 * A counted hold on one of the helper's views: the file system as a process saw it.
 * NULL stands for the helper's own. Any thread may use a view.
 */
#pragma once

#include <stdint.h>

#include "unwind/dso.h"

struct view;

/* Returns NULL if the process is gone. */
struct view *view_acquire(uint32_t pid);
struct view *view_ref(struct view *view);
void view_unref(struct view *view);

/* For privileged.h. */
int view_number(const struct view *view);

/* An origin that holds its own reference. */
struct dso_origin view_origin(struct view *view);
