/*
 * Finds the files of a profile that was recorded elsewhere or earlier: under the configured sysroot
 * (else the root), and in the configured directory of debug files.
 */
#pragma once

#include <glib.h>

#include "daemon/pipeline.h"

/*
 * Returns a reference to the binary that was at `path`. Its debug files are looked for in the same
 * places. `build_id` may be NULL; otherwise a file with another is not taken.
 */
struct dso *sysroot_open(struct pipeline *pipeline, const struct config *config, const char *path,
                         const char *build_id, GError **error);

/*
 * The same when only names are wanted, which a debug file can give without its binary. `others`
 * are more files to try, and end with NULL. Returns NULL if none is of that build.
 */
struct dso *sysroot_open_for_names(struct pipeline *pipeline, const struct config *config,
                                   const char *path, const char *build_id,
                                   const char *const *others);
