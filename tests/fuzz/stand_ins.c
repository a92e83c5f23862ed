/*
 * The linker puts these in place of the ways out of the process, so that no input can start
 * sampling or a child, or open a path or a process that it names. There is no privileged helper.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/libc-version.h>

#include "daemon/service/cgroup_dir.h"
#include "daemon/sysroot.h"
#include "tests/fuzz/fuzz.h"
#include "unwind/symbols/child.h"

#define STAND_IN(function) typeof(function) no_##function __asm__("__wrap_" #function)

STAND_IN(syscall);
STAND_IN(child_start);
STAND_IN(cgroup_dir_of_path);
STAND_IN(cgroup_dir_of_unit);
STAND_IN(sysroot_open);

/* This is how perf_event_open, pidfd_open and openat2 are called. */
long no_syscall(long number G_GNUC_UNUSED, ...)
{
    errno = ENOSYS;
    return -1;
}

int no_child_start(struct child *child, const char *task G_GNUC_UNUSED,
                   const char *argument G_GNUC_UNUSED, const int fds[CHILD_FD_COUNT] G_GNUC_UNUSED,
                   char *const *environment G_GNUC_UNUSED)
{
    *child = (struct child){0};
    return -ENOSYS;
}

char *no_cgroup_dir_of_path(const char *path, GError **error)
{
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_NOENT, "there is no cgroup %.300s", path);
    return NULL;
}

char *no_cgroup_dir_of_unit(const char *name, GError **error)
{
    return no_cgroup_dir_of_path(name, error);
}

/* The seeds are recordings of a shell, so every path stands for that or for the C library. */
struct dso *no_sysroot_open(struct pipeline *pipeline, const struct config *config G_GNUC_UNUSED,
                            const char *path, const char *build_id G_GNUC_UNUSED,
                            GError **error G_GNUC_UNUSED)
{
    static struct dso *kept[2];
    bool is_libc = strstr(path, "libc.so");
    if (!is_libc && !g_str_has_suffix(path, "sh"))
        return NULL;
    if (!kept[is_libc]) {
        Dl_info libc;
        dladdr(gnu_get_libc_version(), &libc);
        const char *real = is_libc ? libc.dli_fname : "/bin/sh";
        kept[is_libc] = dso_cache_add_file(pipeline->cache, open(real, O_RDONLY | O_CLOEXEC), real,
                                           (struct dso_origin){0});
    }
    return dso_ref(kept[is_libc]);
}
