/* Runs a perf.data file through the same table, unwinder and naming as live samples. */
#pragma once

#include <glib.h>

#include "daemon/pipeline.h"
#include "proto/profile.h"

/*
 * Reads `fd` as perf_file_read() does, and returns a profile with one window. Adds to `notes`, an
 * array of strings that it frees, whatever the user should know.
 */
struct profile *replay_run(struct pipeline *pipeline, const struct config *config, int fd,
                           GPtrArray *notes, GError **error);
