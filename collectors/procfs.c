#include "collectors/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "collectors/descriptor.h"

int procfs_open(uint32_t pid, uint32_t tid, enum proc_file file)
{
    static const char *const names[] = {
        [PROC_MAPS] = "maps", [PROC_COMM] = "comm",     [PROC_CGROUP] = "cgroup",
        [PROC_STAT] = "stat", [PROC_STATUS] = "status", [PROC_THREADS] = ".."};
    if (file >= G_N_ELEMENTS(names))
        return -EINVAL;
    char path[64];
    g_snprintf(path, sizeof path, "/proc/%" PRIu32 "/task/%" PRIu32 "/%s", pid, tid, names[file]);
    return or_errno(open(path, O_RDONLY | O_CLOEXEC));
}

char *procfs_read_text(int fd)
{
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file)
        return NULL;
    g_autofree char *text = NULL;
    size_t capacity = 0;
    ssize_t length = getdelim(&text, &capacity, '\0', file);
    fclose(file);
    return length < 0 ? NULL : g_steal_pointer(&text);
}

static char *read_path(const char *path)
{
    return procfs_read_text(open(path, O_RDONLY | O_CLOEXEC));
}

static void append_id(const char *text, GArray *ids)
{
    uint32_t id = g_ascii_strtoull(text, NULL, 10);
    if (id > 0)
        g_array_append_val(ids, id);
}

void procfs_list_ids(int fd, GArray *ids)
{
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        append_id(entry->d_name, ids);
    closedir(directory);
}

static bool parse_executable_map(const char *line, struct memory_map *map)
{
    /* Most lines are data, and this is much cheaper than scanning them. */
    const char *permissions = strchr(line, ' ');
    if (!permissions || strnlen(permissions, 4) < 4 || permissions[3] != 'x')
        return false;

    unsigned major, minor;
    int path_at = 0;
    *map = (struct memory_map){0};
    sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 " %n", &map->start,
           &map->end, &map->file_offset, &major, &minor, &map->file.inode, &path_at);
    if (path_at == 0)
        return false;
    map->file.device = makedev(major, minor);
    map->path = line + path_at;
    return true;
}

void procfs_read_maps(int fd, memory_map_fn *report, void *context)
{
    g_autofree char *text = procfs_read_text(fd);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        struct memory_map map;
        if (parse_executable_map(line, &map))
            report(&map, context);
    }
}

void procfs_list_cgroup(const char *directory, GArray *pids)
{
    g_autofree char *list_path = g_build_filename(directory, "cgroup.procs", NULL);
    g_autofree char *list = read_path(list_path);
    for (char *rest = list, *line; (line = strsep(&rest, "\n"));)
        append_id(line, pids);

    g_autoptr(GDir) children = g_dir_open(directory, 0, NULL);
    for (const char *name; children && (name = g_dir_read_name(children));) {
        g_autofree char *child = g_build_filename(directory, name, NULL);
        if (g_file_test(child, G_FILE_TEST_IS_DIR))
            procfs_list_cgroup(child, pids);
    }
}

GArray *procfs_online_cpus(void)
{
    GArray *cpus = g_array_new(false, false, sizeof(uint32_t));
    g_autofree char *list = read_path("/sys/devices/system/cpu/online");
    for (char *rest = list, *range; (range = strsep(&rest, ","));) {
        uint32_t first = g_ascii_strtoull(range, &range, 10);
        uint32_t last = *range == '-' ? g_ascii_strtoull(range + 1, NULL, 10) : first;
        for (uint32_t cpu = first; cpu <= last; cpu++)
            g_array_append_val(cpus, cpu);
    }
    return cpus;
}

int64_t procfs_kernel_setting(const char *name, int64_t otherwise)
{
    g_autofree char *path = g_build_filename("/proc/sys/kernel", name, NULL);
    g_autofree char *text = read_path(path);
    return text ? g_ascii_strtoll(text, NULL, 10) : otherwise;
}
