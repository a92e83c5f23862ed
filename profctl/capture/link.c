#include "profctl/capture/link.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define PRIVATE_FD 3

static struct link *link_new(struct client *client, pid_t private_pid)
{
    return g_memdup2(&(struct link){client, private_pid}, sizeof(struct link));
}

/* Returns an errno. In its own session, the daemon outlasts a Ctrl-C and can send what it has. */
static int spawn_daemon(char *const *argv, int socket, int input, pid_t *pid)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    if (input >= 0)
        posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    else
        posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&files, socket, PRIVATE_FD);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, PRIVATE_FD + 1);

    posix_spawnattr_t attributes;
    sigset_t no_signals;
    sigemptyset(&no_signals);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &no_signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

    int cause = posix_spawn(pid, argv[0], &files, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return cause;
}

struct link *link_open_reading(int input, const char *const *arguments, GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *directory = self ? g_path_get_dirname(self) : g_strdup(BINDIR);
    g_autofree char *program = g_build_filename(directory, "profd", NULL);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, program, "--private", G_STRINGIFY(PRIVATE_FD), NULL);
    if (arguments)
        g_strv_builder_addv(builder, (const char **)arguments);
    g_auto(GStrv) argv = g_strv_builder_end(builder);

    int ends[2] = {-1, -1};
    pid_t pid = 0;
    int cause = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0
                    ? errno
                    : spawn_daemon(argv, ends[1], input, &pid);
    close(ends[1]);
    if (cause == 0)
        return link_new(client_new(ends[0]), pid);
    close(ends[0]);
    g_set_error(error, CLI_ERROR, EXIT_NO_DAEMON, "cannot start %s: %s", program,
                g_strerror(cause));
    return NULL;
}

struct link *link_open_private(const char *const *arguments, GError **error)
{
    return link_open_reading(-1, arguments, error);
}

struct link *link_open(const struct cli_options *options, GError **error)
{
    struct client *client = cli_connect(options, options->socket_named ? error : NULL);
    if (client)
        return link_new(client, 0);
    return options->socket_named ? NULL : link_open_private(NULL, error);
}

void link_close(struct link *link)
{
    client_free(link->client);
    if (link->private_pid > 0)
        TEMP_FAILURE_RETRY(waitpid(link->private_pid, NULL, 0));
    g_free(link);
}

json_t *link_receive(struct link *link, GError **error)
{
    GError *refusal = NULL;
    json_t *reply = client_receive(link->client, &refusal);
    if (refusal)
        g_propagate_error(error, refusal);
    else if (!reply)
        g_set_error(error, CLI_ERROR, EXIT_NO_DAEMON, "profd has gone");
    return reply;
}
