#include "daemon/service/state_dir.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "collectors/descriptor.h"
#include "daemon/privileges.h"
#include "proto/protocol.h"
#include "unwind/quarantine.h"

static const char *const own_files[] = {HISTORY_FILE,
                                        HISTORY_FILE "-wal",
                                        HISTORY_FILE "-shm",
                                        HISTORY_DAMAGED_FILE,
                                        HISTORY_DAMAGED_FILE "-wal",
                                        HISTORY_DAMAGED_FILE "-shm",
                                        QUARANTINE_FILE,
                                        NULL};

static bool holds_only_history(const char *directory)
{
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        if (!g_strv_contains(own_files, name))
            return false;
    return entries != NULL;
}

/* A link that the daemon's user left must not win it somebody else's file. */
static void give(int directory_fd, const char *name, const struct account *owner)
{
    auto_close int fd = openat(directory_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat file;
    if (fstat(fd, &file) == 0 && file.st_uid != owner->uid &&
        (S_ISDIR(file.st_mode) || (S_ISREG(file.st_mode) && file.st_nlink == 1)) &&
        fchownat(fd, "", owner->uid, owner->gid, AT_EMPTY_PATH) < 0)
        g_warning("cannot give the history to its user: %s", g_strerror(errno));
}

/* A shared directory such as /tmp keeps its owner, even when it is empty. */
static void hand_over(int fd, const struct config *config)
{
    struct stat directory;
    if (fstat(fd, &directory) < 0 || directory.st_mode & S_ISVTX ||
        !holds_only_history(config->state_dir))
        return;
    struct account owner = account_find(config->user);
    give(fd, ".", &owner);
    for (const char *const *name = own_files; *name; name++)
        give(fd, *name, &owner);
}

struct history *state_dir_open_history(const struct config *config, GError **error)
{
    bool copy = config->private_fd >= 0;
    if (!config->state_dir || (!config->history && !copy)) {
        g_set_error(error, PROTOCOL_ERROR, PROTOCOL_ERROR_UNSUPPORTED,
                    "this profd keeps no history");
        return NULL;
    }
    if (!copy) {
        g_autofree char *parent = g_path_get_dirname(config->state_dir);
        g_mkdir_with_parents(parent, 0755);
    }
    int fd = copy || g_mkdir_with_parents(config->state_dir, 0750) == 0
                 ? open(config->state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                 : -1;
    if (fd < 0) {
        int cause = errno;
        g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(cause),
                    "cannot open the state directory %s: %s", config->state_dir, g_strerror(cause));
        return NULL;
    }
    if (copy)
        return history_new_copy(fd, config->state_dir, error);
    if (geteuid() == 0)
        hand_over(fd, config);
    return history_new(fd, config->state_dir);
}

void state_dir_start_quarantine(const struct config *config)
{
    bool kept = config->private_fd < 0 && config->state_dir;
    quarantine_start(kept ? open(config->state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1,
                     QUARANTINE_TICK_MS);
    if (quarantine_summary())
        g_warning("set aside after crashing or hanging profd: %s", quarantine_summary());
}
