/* Turns workers' counts of addresses into a profile's named stacks, off the sampling path. */
#pragma once

#include <glib.h>

#include "daemon/counts.h"
#include "daemon/pipeline.h"
#include "proto/profile.h"

/*
 * Counts `parts`, an array of struct counts, into the profile's last window, in the unit that the
 * profile's info calls for. May block for seconds.
 */
void naming_fill(struct pipeline *pipeline, GPtrArray *parts, struct profile *profile);

/* The same for the continuous profile, which cannot afford a large debug file in every window. */
void naming_fill_thriftily(struct pipeline *pipeline, GPtrArray *parts, struct profile *profile);

/*
 * Whether `parts` have JIT frames of a process that has written no names yet. A JVM writes them
 * only when asked or at its exit, so such counts are worth naming late.
 */
bool naming_awaits_jit_file(GPtrArray *parts);

/* How many stacks and segments `parts` hold, as a measure of their memory. */
size_t naming_size(GPtrArray *parts);
