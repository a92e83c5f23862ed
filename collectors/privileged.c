#include "collectors/privileged.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "collectors/descriptor.h"
#include "collectors/privileged_wire.h"

static struct {
    pthread_mutex_t turn;
    int socket;
    pid_t pid;
} helper = {PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP, -1, 0};

static _Noreturn void become_helper(int socket)
{
    /* The daemon still needs the helper to name its last window after it is told to stop. */
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    prctl(PR_SET_NAME, "profd-helper");

    /* A client's socket left open here would hide the daemon's death from that client. */
    dup2(socket, STDIN_FILENO);
    closefrom(STDERR_FILENO + 1);
    helper_serve(STDIN_FILENO);
    _exit(0);
}

int privileged_start(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    auto_close int ours = ends[0], theirs = ends[1];

    helper.pid = fork();
    if (helper.pid < 0)
        return -errno;
    if (helper.pid == 0)
        become_helper(theirs);
    helper.socket = descriptor_steal(&ours);
    return 0;
}

void privileged_stop(void)
{
    descriptor_clear(&helper.socket);
    if (helper.pid > 0)
        waitpid(helper.pid, NULL, 0);
    helper.pid = 0;
}

pid_t privileged_pid(void)
{
    return helper.pid;
}

int privileged_watch_fd(void)
{
    return helper.socket;
}

/* Returns the descriptor that came back if there is one, and otherwise the helper's result. */
static int call(const struct helper_request *request, int fd)
{
    int result = -EPIPE, returned = -EBADF;
    pthread_mutex_lock(&helper.turn);
    if (wire_send(helper.socket, request, sizeof *request, fd) == 0)
        wire_receive(helper.socket, &result, sizeof result, &returned);
    pthread_mutex_unlock(&helper.turn);
    return returned == -EBADF ? result : returned;
}

static int call_with_path(struct helper_request *request, const char *path)
{
    if (g_strlcpy(request->path, path, sizeof request->path) >= sizeof request->path)
        return -ENAMETOOLONG;
    return call(request, -1);
}

#define REQUEST(...) (&(struct helper_request){.operation = __VA_ARGS__})

int privileged_open_event(const struct event_request *request, int cgroup_fd)
{
    return call(REQUEST(HELPER_OPEN_EVENT, .event = *request), cgroup_fd);
}

int privileged_map_ring(struct ring *ring, int fd, size_t size)
{
    pthread_mutex_lock(&helper.turn);
    bool held = call(REQUEST(HELPER_HOLD_RING, .ring_size = size), fd) == 0;
    int result = ring_map(ring, fd, size);
    if (held)
        call(REQUEST(HELPER_DROP_RING), -1);
    pthread_mutex_unlock(&helper.turn);
    return result;
}

int privileged_open_proc(uint32_t pid, uint32_t tid, enum proc_file file)
{
    /* Most of these files are public, unless /proc is mounted with hidepid. */
    int fd = procfs_open(pid, tid, file);
    if (fd >= 0)
        return fd;
    return call(REQUEST(HELPER_OPEN_PROC, .pid = pid, .tid = tid, .proc_file = file), -1);
}

int privileged_open_kallsyms(void)
{
    return call(REQUEST(HELPER_OPEN_KALLSYMS), -1);
}

int privileged_acquire_view(uint32_t pid)
{
    return call(REQUEST(HELPER_ACQUIRE_VIEW, .pid = pid), -1);
}

void privileged_release_view(int view)
{
    call(REQUEST(HELPER_RELEASE_VIEW, .view = view), -1);
}

int privileged_open_elf(int view, const char *path)
{
    return call_with_path(REQUEST(HELPER_OPEN_ELF, .view = view), path);
}

int privileged_open_mapping(uint32_t pid, const struct memory_map *map, int view)
{
    return call_with_path(REQUEST(HELPER_OPEN_MAPPING, .pid = pid, .map = *map, .view = view),
                          map->path);
}

int privileged_open_perf_map(int view, uint32_t own_pid)
{
    return call(REQUEST(HELPER_OPEN_PERF_MAP, .view = view, .pid = own_pid), -1);
}

int privileged_copy_vdso(uint32_t pid)
{
    return call(REQUEST(HELPER_COPY_VDSO, .pid = pid), -1);
}

int privileged_new_probe(const struct probe_options *options)
{
    return call(REQUEST(HELPER_NEW_PROBE, .probe_options = *options), -1);
}

void privileged_free_probe(int probe)
{
    call(REQUEST(HELPER_FREE_PROBE, .probe = probe), -1);
}

int privileged_set_probe_output(int probe, uint32_t cpu, int event)
{
    return call(REQUEST(HELPER_SET_PROBE_OUTPUT, .probe = probe, .cpu = cpu), event);
}

int privileged_attach_probe(int probe, int event)
{
    return call(REQUEST(HELPER_ATTACH_PROBE, .probe = probe), event);
}

int privileged_start_waits(int probe)
{
    return call(REQUEST(HELPER_START_WAITS, .probe = probe), -1);
}

int privileged_open_sweep_buffer(int probe)
{
    return call(REQUEST(HELPER_OPEN_SWEEP_BUFFER, .probe = probe), -1);
}

int privileged_open_sweep(int probe, uint64_t until_ns)
{
    return call(REQUEST(HELPER_OPEN_SWEEP, .probe = probe, .until_ns = until_ns), -1);
}

int privileged_name_kernel(const uint64_t *addresses, size_t count, struct kernel_name *names)
{
    struct helper_request *request = REQUEST(HELPER_NAME_KERNEL, .address_count = count);
    memcpy(request->addresses, addresses, count * sizeof *addresses);
    auto_close int fd = call(request, -1);
    if (fd < 0)
        return fd;
    size_t size = count * sizeof *names;
    return pread(fd, names, size, 0) == (ssize_t)size ? 0 : -EIO;
}
