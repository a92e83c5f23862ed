#include "unwind/symbols/child.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "unwind/symbols/names.h"

static void place_descriptors(posix_spawn_file_actions_t *actions, int output, const int *fds)
{
    /* By way of numbers above all of them, since one may be where another has to go. */
    int spare = MAX(output, CHILD_FD_END) + 1;
    for (int i = 0; fds && i < CHILD_FD_COUNT; i++)
        spare = MAX(spare, fds[i] + 1);
    for (int i = 0; fds && i < CHILD_FD_COUNT; i++) {
        if (fds[i] >= 0)
            posix_spawn_file_actions_adddup2(actions, fds[i], spare + i);
    }

    posix_spawn_file_actions_adddup2(actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    /* The last words of a child that reaches its cap are not for the profiled command's terminal.
     */
    posix_spawn_file_actions_adddup2(actions, STDIN_FILENO, STDERR_FILENO);
    for (int i = 0; i < CHILD_FD_COUNT; i++)
        posix_spawn_file_actions_adddup2(actions, fds && fds[i] >= 0 ? spare + i : STDIN_FILENO,
                                         CHILD_FD_ADDRESSES + i);
    posix_spawn_file_actions_addclosefrom_np(actions, CHILD_FD_END);
}

int child_start(struct child *child, const char *task, const char *argument,
                const int fds[CHILD_FD_COUNT], char *const *environment)
{
    const char *argv[] = {"profd", DEBUG_READER_ARGUMENT, task, argument, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    posix_spawn_file_actions_init(&actions);
    place_descriptors(&actions, ends[1], fds);

    /* In a group of its own, so that the Ctrl-C which ends a recording spares its names. */
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

    int error = posix_spawn(&child->pid, "/proc/self/exe", &actions, &attributes,
                            (char *const *)argv, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error)
        close(ends[0]);
    else
        child->output = ends[0];
    return -error;
}

static uint64_t nanoseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_usec * 1000;
}

uint64_t child_finish(struct child *child, uint64_t peak_bytes, struct child_usage *usage)
{
    struct rusage used = {0};

    if (child->output >= 0)
        close(child->output);
    kill(child->pid, SIGKILL);
    TEMP_FAILURE_RETRY(wait4(child->pid, NULL, 0, &used));

    uint64_t cpu_ns = nanoseconds(used.ru_utime) + nanoseconds(used.ru_stime);
    uint64_t peak = peak_bytes ? peak_bytes : (uint64_t)used.ru_maxrss * 1024;
    uint_least64_t highest = usage->peak_bytes;
    while (peak > highest && !atomic_compare_exchange_weak(&usage->peak_bytes, &highest, peak))
        continue;
    usage->count++;
    usage->cpu_ns += cpu_ns;
    return cpu_ns;
}
