#include "daemon/service/cgroup_dir.h"

#include <linux/magic.h>
#include <stdbool.h>
#include <sys/vfs.h>

#include "proto/protocol.h"

/* The unified layout, then the hybrid one's two trees that can hold perf events. */
static const char *const mounts[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/perf_event",
                                     "/sys/fs/cgroup/unified"};

static bool is_cgroup(const char *directory)
{
    struct statfs file_system;
    return statfs(directory, &file_system) == 0 &&
           (file_system.f_type == CGROUP2_SUPER_MAGIC ||
            file_system.f_type == CGROUP_SUPER_MAGIC) &&
           g_file_test(directory, G_FILE_TEST_IS_DIR);
}

char *cgroup_dir_of_path(const char *path, GError **error)
{
    if (g_path_is_absolute(path) && is_cgroup(path))
        return g_strdup(path);
    for (size_t i = 0; i < G_N_ELEMENTS(mounts) && *path; i++) {
        g_autofree char *directory = g_build_filename(mounts[i], path, NULL);
        if (is_cgroup(directory))
            return g_steal_pointer(&directory);
    }
    g_set_error(error, PROTOCOL_ERROR, PROTOCOL_ERROR_NOT_FOUND, "there is no cgroup %.300s", path);
    return NULL;
}

static char *search_slices(const char *directory, const char *name)
{
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
    char *found = NULL;
    for (const char *entry; !found && entries && (entry = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(directory, entry, NULL);
        if (g_str_equal(entry + (*entry == '_'), name) && is_cgroup(path))
            found = g_steal_pointer(&path);
        else if (g_str_has_suffix(entry, ".slice"))
            found = search_slices(path, name);
    }
    return found;
}

char *cgroup_dir_of_unit(const char *name, GError **error)
{
    g_autofree char *service = g_strconcat(name, ".service", NULL);
    char *found = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(mounts) && !found; i++)
        if (is_cgroup(mounts[i]) && !(found = search_slices(mounts[i], service)))
            found = search_slices(mounts[i], name);
    if (!found)
        g_set_error(error, PROTOCOL_ERROR, PROTOCOL_ERROR_NOT_FOUND,
                    "no unit %.300s is running; 'systemctl --state=running' lists those that are",
                    name);
    return found;
}
