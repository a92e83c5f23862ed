#include "collectors/target_view.h"

#include <fcntl.h>
#include <glib.h>
#include <grp.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "collectors/capability.h"
#include "collectors/descriptor.h"
#include "collectors/procfs.h"

#define MAX_TRIES 8

struct view {
    char *key;
    unsigned references;
    int root;
    int mounts; /* keeps what is mounted below the root in place after the last process */
    uid_t uid;
    gid_t gid;
    GArray *groups;
    bool overrides_modes; /* as root does, unless it has been confined */
};

/* Indexed by view number, with NULL in free places. The helper has one thread. */
static GPtrArray *views;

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

static bool may_override_modes(const char *status)
{
    const char *line = strstr(status, "\nCapEff:");
    uint64_t held = line ? g_ascii_strtoull(line + strlen("\nCapEff:"), NULL, 16) : 0;
    return held & (1 << CAP_DAC_OVERRIDE | 1 << CAP_DAC_READ_SEARCH);
}

static struct view *view_read(uint32_t pid)
{
    enum {
        FILE_SYSTEM_ID = 3
    };
    g_autofree char *directory = g_strdup_printf("/proc/%" PRIu32, pid);
    auto_close int process = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_close int root = openat(process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_close int mounts = openat(process, "ns/mnt", O_RDONLY | O_CLOEXEC);
    g_autofree char *status = procfs_read_text(openat(process, "status", O_RDONLY | O_CLOEXEC));
    struct statx root_file;
    struct stat mounts_file;
    if (!status || fstat(mounts, &mounts_file) < 0 ||
        statx(root, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &root_file) < 0)
        return NULL;

    /*
     * What lies below a root depends on its mount, which the namespace does not settle: a directory
     * can be mounted twice, and the process may have changed namespace between the two opens.
     */
    g_autoptr(GString) key = g_string_new(NULL);
    g_string_printf(key, "%ju %ju %u:%u %ju", (uintmax_t)mounts_file.st_ino,
                    (uintmax_t)root_file.stx_mnt_id, root_file.stx_dev_major,
                    root_file.stx_dev_minor, (uintmax_t)root_file.stx_ino);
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
    view->overrides_modes = view->uid == 0 && may_override_modes(status);
    view->key = g_strdup_printf("%s %d", key->str, view->overrides_modes);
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
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", handle);
    return or_errno(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

static int open_in_root(const struct view *view, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int fd = -EAGAIN;

    /* A rename or a mount anywhere on the machine spoils a look-up that passes "..". */
    for (int tries = 0; tries < MAX_TRIES && fd == -EAGAIN; tries++)
        fd = or_errno(syscall(SYS_openat2, view->root, path, &how, sizeof how));
    return reopen_regular(fd);
}

/* Changing the file system user suspends capabilities only in leaving user 0. */
static int take_credentials(const struct view *view, cap_t own)
{
    static const cap_value_t overriding[] = {CAP_DAC_READ_SEARCH};
    cap_flag_value_t permitted = CAP_CLEAR;

    /* In a user namespace this may be forbidden, and then nobody has other groups. */
    if (setgroups(view->groups->len, (const gid_t *)view->groups->data) < 0 && view->uid != 0)
        return -errno;
    setfsgid(view->gid);
    setfsuid(view->uid);
    if ((uid_t)setfsuid(view->uid) != view->uid || (gid_t)setfsgid(view->gid) != view->gid)
        return -EPERM;

    cap_t reduced = cap_dup(own);
    cap_clear_flag(reduced, CAP_EFFECTIVE);
    cap_get_flag(own, CAP_DAC_READ_SEARCH, CAP_PERMITTED, &permitted);
    if (view->overrides_modes)
        cap_set_flag(reduced, CAP_EFFECTIVE, 1, overriding, permitted);
    int result = or_errno(cap_set_proc(reduced));
    cap_free(reduced);
    return result;
}

int target_view_open(int number, const char *path)
{
    if (number == HOST_VIEW)
        return reopen_regular(or_errno(open(path, O_PATH | O_CLOEXEC)));
    const struct view *view = view_find(number);
    if (!view)
        return -EINVAL;
    if (!has_capability(CAP_SETUID))
        return view->uid == geteuid() || !has_capability(CAP_DAC_READ_SEARCH)
                   ? open_in_root(view, path)
                   : -EPERM;

    cap_t own = cap_get_proc();
    int result = take_credentials(view, own);
    if (result == 0)
        result = open_in_root(view, path);
    cap_set_proc(own);
    setfsuid(geteuid());
    setfsgid(getegid());
    cap_set_proc(own); /* which a change of user may have altered again */
    cap_free(own);
    return result;
}

uid_t target_view_user(int number)
{
    const struct view *view = view_find(number);
    return view ? view->uid : geteuid();
}
