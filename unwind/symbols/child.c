#include "unwind/symbols/child.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "unwind/symbols/names.h"

static void place_descriptors(posix_spawn_file_actions_t *actions, int socket, const int *fds)
{
    /* By way of numbers above all of them, since one may be where another has to go. */
    int spare = MAX(socket, CHILD_FD_END) + 1;
    for (int i = 0; fds && i < CHILD_FD_COUNT; i++)
        spare = MAX(spare, fds[i] + 1);
    for (int i = 0; fds && i < CHILD_FD_COUNT; i++) {
        if (fds[i] >= 0)
            posix_spawn_file_actions_adddup2(actions, fds[i], spare + i);
    }

    posix_spawn_file_actions_adddup2(actions, socket, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(actions, socket, STDOUT_FILENO);

    /* The last words of a child that reaches its cap are not for the profiled command's terminal.
     */
    posix_spawn_file_actions_addopen(actions, STDERR_FILENO, "/dev/null", O_RDWR, 0);
    for (int i = 0; i < CHILD_FD_COUNT; i++)
        posix_spawn_file_actions_adddup2(actions, fds && fds[i] >= 0 ? spare + i : STDERR_FILENO,
                                         CHILD_FD_FILE + i);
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

    *child = (struct child){0};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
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
        child->socket = ends[0];
    return -error;
}

static void raise_peak(struct child_usage *usage, uint64_t bytes)
{
    uint_least64_t highest = usage->peak_bytes;

    while (bytes > highest && !atomic_compare_exchange_weak(&usage->peak_bytes, &highest, bytes))
        continue;
}

static uint64_t charge(struct child *child, uint64_t total_ns, struct child_usage *usage)
{
    uint64_t new_ns = total_ns - MIN(total_ns, child->cpu_ns);

    usage->count += child->cpu_ns == 0;
    usage->cpu_ns += new_ns;
    child->cpu_ns += new_ns;
    return new_ns;
}

uint64_t child_account(struct child *child, uint64_t peak_bytes, struct child_usage *usage)
{
    struct timespec used;
    clockid_t clock;

    child->has_reported_peak = peak_bytes > 0;
    raise_peak(usage, peak_bytes);
    if (clock_getcpuclockid(child->pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
        return 0;
    return charge(child, (uint64_t)used.tv_sec * 1000000000 + used.tv_nsec, usage);
}

void child_finish(struct child *child, struct child_usage *usage)
{
    struct rusage used = {0};
    struct timeval total;

    close(child->socket);
    kill(child->pid, SIGKILL);
    TEMP_FAILURE_RETRY(wait4(child->pid, NULL, 0, &used));
    timeradd(&used.ru_utime, &used.ru_stime, &total);
    charge(child, ((uint64_t)total.tv_sec * G_USEC_PER_SEC + total.tv_usec) * 1000, usage);
    if (!child->has_reported_peak)
        raise_peak(usage, (uint64_t)used.ru_maxrss * 1024);
}
