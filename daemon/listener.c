#include "daemon/listener.h"

#include <glib-unix.h>
#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "collectors/descriptor.h"
#include "proto/client.h"

static void remove_if_stale(const char *path)
{
    struct stat file;
    if (lstat(path, &file) < 0 || !S_ISSOCK(file.st_mode))
        return;
    struct client *client = client_connect(path, NULL);
    if (!client)
        unlink(path);
    client_free(client);
}

static int listen_on(const char *path, const struct group *group)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (g_strlcpy(address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    g_autofree char *directory = g_path_get_dirname(path);
    g_mkdir_with_parents(directory, 0755);
    remove_if_stale(path);

    auto_close int fd = or_errno(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (fd < 0)
        return fd;
    mode_t mask = umask(group ? 0117 : 0177);
    int result = or_errno(bind(fd, (struct sockaddr *)&address, sizeof address));
    umask(mask);
    if (result == 0 && group)
        result = or_errno(lchown(path, (uid_t)-1, group->gr_gid));
    if (result == 0)
        result = or_errno(listen(fd, SOMAXCONN));
    return result < 0 ? result : descriptor_steal(&fd);
}

int listener_open(const struct config *config, GError **error)
{
    if (sd_listen_fds(true) > 0)
        return g_unix_set_fd_nonblocking(SD_LISTEN_FDS_START, true, error) ? SD_LISTEN_FDS_START
                                                                           : -1;
    int fd = listen_on(config->socket, geteuid() == 0 ? getgrnam(config->group) : NULL);
    if (fd < 0)
        g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(-fd), "cannot listen on %s: %s",
                    config->socket,
                    fd == -EADDRINUSE ? "another profd is running, or that file is no socket"
                                      : g_strerror(-fd));
    return fd;
}
