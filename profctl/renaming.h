/* Names a saved profile's frames again, from files that the recording machine did not have. */
#pragma once

#include "proto/profile.h"

/*
 * Returns a new profile with the same counts. Either directory may be NULL. A frame keeps its name
 * unless a file of the same build has a better one, and a note tells which files were not found.
 */
struct profile *renaming_apply(const struct profile *profile, const char *sysroot,
                               const char *debug_dir, GError **error);
