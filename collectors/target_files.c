#include "collectors/target_files.h"

#include <elf.h>
#include <fcntl.h>
#include <glib.h>
#include <grp.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "collectors/descriptor.h"
#include "collectors/procfs.h"

#define MAX_VDSO_BYTES (1 << 20)

struct view {
    char *key;
    unsigned references;
    int root;
    int mounts; /* keeps what is mounted below the root in place after the last process */
    uid_t uid;
    gid_t gid;
    GArray *groups;
};

/* Indexed by view number, with NULL in free places. The helper has one thread. */
static GPtrArray *views;

static G_GNUC_PRINTF(2, 3) int open_formatted(int flags, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *path = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return or_errno(open(path, flags | O_CLOEXEC));
}

static void view_free(struct view *view)
{
    descriptor_clear(&view->root);
    descriptor_clear(&view->mounts);
    g_array_unref(view->groups);
    g_free(view->key);
    g_free(view);
}

static struct view *view_find(int number)
{
    return views && number > HOST_VIEW && (unsigned)number < views->len ? views->pdata[number]
                                                                        : NULL;
}

/* Returns the numbers on one line of a status file, and adds the line to `key`. */
static GArray *status_numbers(const char *status, const char *heading, GString *key)
{
    GArray *numbers = g_array_new(false, false, sizeof(uint32_t));
    const char *found = strstr(status, heading);
    if (!found)
        return numbers;
    g_autofree char *line = g_strndup(found + 1, strcspn(found + 1, "\n"));
    g_string_append(key, line);
    for (char *next = line + strlen(heading) - 1, *end;; next = end) {
        uint32_t number = g_ascii_strtoull(next, &end, 10);
        if (end == next)
            return numbers;
        g_array_append_val(numbers, number);
    }
}

static struct view *view_read(uint32_t pid)
{
    enum {
        FILE_SYSTEM_ID = 3
    };
    auto_close int process = open_formatted(O_PATH | O_DIRECTORY, "/proc/%" PRIu32, pid);
    auto_close int root = openat(process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_close int mounts = openat(process, "ns/mnt", O_RDONLY | O_CLOEXEC);
    g_autofree char *status = procfs_read_text(openat(process, "status", O_RDONLY | O_CLOEXEC));
    struct stat root_file, mounts_file;
    if (!status || fstat(root, &root_file) < 0 || fstat(mounts, &mounts_file) < 0)
        return NULL;

    g_autoptr(GString) key = g_string_new(NULL);
    g_string_printf(key, "%ju %ju %ju", (uintmax_t)mounts_file.st_ino, (uintmax_t)root_file.st_dev,
                    (uintmax_t)root_file.st_ino);
    g_autoptr(GArray) uids = status_numbers(status, "\nUid:", key);
    g_autoptr(GArray) gids = status_numbers(status, "\nGid:", key);
    if (uids->len <= FILE_SYSTEM_ID || gids->len <= FILE_SYSTEM_ID)
        return NULL;

    struct view *view = g_new0(struct view, 1);
    view->root = descriptor_steal(&root);
    view->mounts = descriptor_steal(&mounts);
    view->uid = g_array_index(uids, uint32_t, FILE_SYSTEM_ID);
    view->gid = g_array_index(gids, uint32_t, FILE_SYSTEM_ID);
    view->groups = status_numbers(status, "\nGroups:", key);
    view->key = g_strdup(key->str);
    return view;
}

int target_view_acquire(uint32_t pid)
{
    struct view *view = view_read(pid);
    if (!view)
        return -ESRCH;
    if (!views) {
        views = g_ptr_array_new();
        g_ptr_array_add(views, NULL);
    }

    unsigned place = views->len;
    for (unsigned number = HOST_VIEW + 1; number < views->len; number++) {
        struct view *known = views->pdata[number];
        if (known && g_str_equal(known->key, view->key)) {
            view_free(view);
            known->references++;
            return (int)number;
        }
        if (!known)
            place = number;
    }
    if (place == views->len)
        g_ptr_array_add(views, NULL);
    view->references = 1;
    views->pdata[place] = view;
    return (int)place;
}

void target_view_release(int number)
{
    struct view *view = view_find(number);
    if (view && --view->references == 0) {
        view_free(view);
        views->pdata[number] = NULL;
    }
}

/* Takes an O_PATH descriptor, which opens nothing, and opens the file only if it is regular. */
static int reopen_regular(int path_fd)
{
    auto_close int handle = path_fd;
    struct stat file;
    if (handle < 0)
        return handle;
    if (fstat(handle, &file) < 0 || !S_ISREG(file.st_mode))
        return -ENOEXEC;
    /* Without O_NONBLOCK, the holder of a lease could make this wait. */
    return open_formatted(O_RDONLY | O_NONBLOCK, "/proc/self/fd/%d", handle);
}

/* Leaving user 0 as the file system user also suspends the capabilities that override modes. */
static int open_in_view(int number, const char *path)
{
    if (number == HOST_VIEW)
        return reopen_regular(open_formatted(O_PATH, "%s", path));
    const struct view *view = view_find(number);
    if (!view)
        return -EINVAL;

    bool privileged = geteuid() == 0;
    if (privileged) {
        if (setgroups(view->groups->len, (const gid_t *)view->groups->data) < 0 && view->uid != 0)
            return -errno;
        setfsgid(view->gid);
        setfsuid(view->uid);
    }
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int fd = reopen_regular(or_errno(syscall(SYS_openat2, view->root, path, &how, sizeof how)));
    if (privileged) {
        setfsuid(geteuid());
        setfsgid(getegid());
    }
    return fd;
}

/* Takes `fd`. Core dumps are ELF files too, but they hold a process's memory. */
static int only_elf(int fd)
{
    auto_close int file = fd;
    Elf32_Ehdr header;
    if (file < 0)
        return file;
    if (pread(file, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type == ET_CORE)
        return -ENOEXEC;
    return descriptor_steal(&file);
}

int target_open_elf(int view, const char *path)
{
    return only_elf(open_in_view(view, path));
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

static int open_map_file(uint32_t pid, const struct memory_map *map)
{
    return reopen_regular(open_formatted(O_PATH, "/proc/%" PRIu32 "/map_files/%" PRIx64 "-%" PRIx64,
                                         pid, map->start, map->end));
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
        return open_in_view(view, map->path);
    case BY_EXECUTABLE: /* but may open a deleted program this way */
        return reopen_regular(open_formatted(O_PATH, "/proc/%" PRIu32 "/exe", pid));
    case BY_PRESENT_RANGE: /* the dynamic linker maps a whole library, then carves it up */
        procfs_read_maps(procfs_open(pid, pid, PROC_MAPS), adopt_range_of_same_file, &present);
        return open_map_file(pid, &present);
    default:
        return open_in_view(HOST_VIEW, map->path);
    }
}

int target_open_mapping(uint32_t pid, const struct memory_map *map, int view)
{
    for (enum route route = 0; route < ROUTE_COUNT; route++) {
        auto_close int fd = open_by_route(route, pid, map, view);
        if (fd >= 0 && is_same_file(fd, &map->file))
            return only_elf(descriptor_steal(&fd));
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
    auto_close int memory = open_formatted(O_RDONLY, "/proc/%" PRIu32 "/mem", pid);
    struct memory_map vdso = {0};
    procfs_read_maps(procfs_open(pid, pid, PROC_MAPS), note_vdso, &vdso);
    ssize_t size = (ssize_t)MIN(vdso.end - vdso.start, MAX_VDSO_BYTES);

    g_autofree void *bytes = g_malloc(size);
    if (pread(memory, bytes, size, (off_t)vdso.start) != size)
        return -EIO;
    return only_elf(descriptor_holding(bytes, size));
}
