#include "profctl/capture/child.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "profctl/cli.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NO_COMMAND 127
#define EXIT_SIGNAL_BASE 128

static _Noreturn void wait_then_run(int gate, char **argv, const struct invoker *invoker)
{
    char go;
    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) != 1)
        _exit(EXIT_FAILED);
    if (!invoker || invoker_become(invoker))
        execvp(argv[0], argv);
    int cause = errno;
    send(gate, &cause, sizeof cause, MSG_NOSIGNAL);
    _exit(EXIT_CANNOT_RUN);
}

bool child_prepare(struct child *child, char **argv, const struct invoker *invoker, GError **error)
{
    int ends[2] = {-1, -1};
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    if (pid == 0) {
        close(ends[0]);
        wait_then_run(ends[1], argv, invoker);
    }
    if (pid < 0)
        g_set_error(error, CLI_ERROR, EXIT_FAILED, "cannot start %s: %s", argv[0],
                    g_strerror(errno));
    close(ends[1]);
    /* If our parent left this ignored, the status would be thrown away. */
    signal(SIGCHLD, SIG_DFL);
    *child = (struct child){pid, ends[0], argv[0]};
    return pid > 0;
}

bool child_release(struct child *child, GError **error)
{
    int cause = 0;
    send(child->gate, "", 1, MSG_NOSIGNAL);
    /* A successful exec closes the other end. */
    if (TEMP_FAILURE_RETRY(read(child->gate, &cause, sizeof cause)) <= 0)
        return true;
    g_set_error(error, CLI_ERROR, cause == ENOENT ? EXIT_NO_COMMAND : EXIT_CANNOT_RUN,
                "cannot run %s: %s", child->name, g_strerror(cause));
    return false;
}

int child_wait(struct child *child)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));
    child->pid = 0;
    return WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

void child_clear(struct child *child)
{
    if (child->name)
        close(child->gate);
    if (child->pid > 0)
        child_wait(child);
}
