/* From what people call a cgroup to its directory. Failures are PROTOCOL_ERROR_NOT_FOUND. */
#pragma once

#include <glib.h>

/* `path` is a directory, or a path within the hierarchy such as /system.slice. */
char *cgroup_dir_of_path(const char *path, GError **error);

/* `name` is a running system unit's, with or without ".service". */
char *cgroup_dir_of_unit(const char *name, GError **error);
