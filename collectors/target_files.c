#include "collectors/target_files.h"

#include <elf.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "collectors/descriptor.h"
#include "collectors/procfs.h"

#define MAX_VDSO_BYTES (1 << 20)

/* Takes `fd`. Core dumps are ELF files too, but they hold a process's memory. */
static int only_elf(int fd)
{
    auto_close int file = fd;
    Elf32_Ehdr header;
    struct stat status;
    if (file < 0)
        return file;
    /* The files of /proc have no size, and reading some of them has effects. */
    if (fstat(file, &status) < 0 || status.st_size == 0 ||
        pread(file, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type == ET_CORE)
        return -ENOEXEC;
    return descriptor_steal(&file);
}

int target_open_elf(int view, const char *path)
{
    return only_elf(target_view_open(view, path));
}

int target_open_perf_map(int view, uint32_t own_pid)
{
    g_autofree char *path = g_strdup_printf("/tmp/perf-%" PRIu32 ".map", own_pid);
    auto_close int fd = target_view_open(view, path);
    struct stat file;
    if (fd < 0)
        return fd;
    /* Anyone can make a file of this name. */
    if (fstat(fd, &file) < 0 || (file.st_uid != 0 && file.st_uid != target_view_user(view)))
        return -EPERM;
    return descriptor_steal(&fd);
}

bool target_is_jit_dump(const char *path)
{
    const char *name = strrchr(path, '/');
    return name && g_str_has_prefix(name, "/jit-") &&
           (g_str_has_suffix(name, ".dump") || g_str_has_suffix(name, ".dump (deleted)"));
}

/* By name, since a runtime maps the file before it writes anything to it. */
static bool is_jit_dump(int fd)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *path = g_file_read_link(link, NULL);
    return path && target_is_jit_dump(path);
}

static bool is_same_file(int fd, const struct file_id *id)
{
    struct stat file;
    struct statfs file_system;
    if (fstat(fd, &file) < 0 || fstatfs(fd, &file_system) < 0)
        return false;

    /* These two give stat another device than they give mappings, and overlayfs may put the
     * layer in the inode number's top bits. */
    uint32_t type = file_system.f_type;
    bool layered = type == OVERLAYFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC;
    if (layered ? (uint32_t)file.st_ino != (uint32_t)id->inode
                : file.st_ino != id->inode || file.st_dev != id->device)
        return false;

    /* A new file often gets a deleted one's inode number, but never its generation. */
    union {
        uint32_t value;
        long room;
    } generation = {0};
    return id->generation == 0 || ioctl(fd, FS_IOC_GETVERSION, &generation) < 0 ||
           generation.value == (uint32_t)id->generation;
}

static int open_of_process(uint32_t pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%" PRIu32 "/%s", pid, name);
    return target_view_open(HOST_VIEW, path);
}

static int open_map_file(uint32_t pid, const struct memory_map *map)
{
    g_autofree char *name = g_strdup_printf("map_files/%" PRIx64 "-%" PRIx64, map->start, map->end);
    return open_of_process(pid, name);
}

static void adopt_range_of_same_file(const struct memory_map *map, void *context)
{
    struct memory_map *wanted = context;
    if (map->file.inode == wanted->file.inode && map->start < wanted->end &&
        map->end > wanted->start) {
        wanted->start = map->start;
        wanted->end = map->end;
    }
}

enum route {
    BY_MAP_FILES,
    BY_PATH,
    BY_EXECUTABLE,
    BY_PRESENT_RANGE,
    BY_HOST_PATH,
    ROUTE_COUNT
};

static int open_by_route(enum route route, uint32_t pid, const struct memory_map *map, int view)
{
    struct memory_map present = *map;
    switch (route) {
    case BY_MAP_FILES:
        return open_map_file(pid, map);
    case BY_PATH: /* an ordinary user may not use map_files */
        return target_view_open(view, map->path);
    case BY_EXECUTABLE: /* but may open a deleted program this way */
        return open_of_process(pid, "exe");
    case BY_PRESENT_RANGE: /* the dynamic linker maps a whole library, then carves it up */
        procfs_read_maps(procfs_open(pid, pid, PROC_MAPS), adopt_range_of_same_file, &present);
        return open_map_file(pid, &present);
    default:
        return target_view_open(HOST_VIEW, map->path);
    }
}

int target_open_mapping(uint32_t pid, const struct memory_map *map, int view)
{
    for (enum route route = 0; route < ROUTE_COUNT; route++) {
        auto_close int fd = open_by_route(route, pid, map, view);
        if (fd >= 0 && is_same_file(fd, &map->file))
            return target_is_jit_dump(map->path) && is_jit_dump(fd)
                       ? descriptor_steal(&fd)
                       : only_elf(descriptor_steal(&fd));
    }
    return -ENOENT;
}

static void note_vdso(const struct memory_map *map, void *context)
{
    if (g_str_equal(map->path, "[vdso]"))
        *(struct memory_map *)context = *map;
}

int target_copy_vdso(uint32_t pid)
{
    /* Both files hold on to the memory that they were opened on, even across an exec. */
    auto_close int memory = open_of_process(pid, "mem");
    struct memory_map vdso = {0};
    procfs_read_maps(procfs_open(pid, pid, PROC_MAPS), note_vdso, &vdso);
    ssize_t size = (ssize_t)MIN(vdso.end - vdso.start, MAX_VDSO_BYTES);

    g_autofree void *bytes = g_malloc(size);
    if (pread(memory, bytes, size, (off_t)vdso.start) != size)
        return -EIO;
    return only_elf(descriptor_holding(bytes, size));
}
