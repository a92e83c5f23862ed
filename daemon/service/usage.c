#include "daemon/service/usage.h"

#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "collectors/privileged.h"
#include "daemon/stream.h"

static double cpu_seconds(pid_t pid)
{
    clockid_t clock;
    struct timespec time = {0};
    if (clock_getcpuclockid(pid, &clock) == 0)
        clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static uint64_t private_bytes(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/statm", pid), *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return 0;
    char *next = text;
    (void)g_ascii_strtoull(next, &next, 10);
    uint64_t resident = g_ascii_strtoull(next, &next, 10);
    uint64_t shared = g_ascii_strtoull(next, &next, 10);
    return (resident - shared) * sysconf(_SC_PAGESIZE);
}

static void add_child(struct usage *usage, pid_t pid)
{
    usage->cpu_seconds += cpu_seconds(pid);
    usage->memory_bytes += private_bytes(pid);
}

/* Each thread has its own list of the children that it started. */
static void add_debug_readers(struct usage *usage)
{
    g_autoptr(GDir) threads = g_dir_open("/proc/self/task", 0, NULL);
    for (const char *thread; threads && (thread = g_dir_read_name(threads));) {
        g_autofree char *path = g_strconcat("/proc/self/task/", thread, "/children", NULL);
        g_autofree char *list = NULL;
        char *next = g_file_get_contents(path, &list, NULL, NULL) ? list : NULL;
        for (pid_t pid; next && (pid = (pid_t)g_ascii_strtoll(next, &next, 10));)
            if (pid != privileged_pid())
                add_child(usage, pid);
    }
}

/* Newer kernels leave rings out of a process's resident size. */
static uint64_t ring_bytes(const struct server *server)
{
    uint64_t bytes = 0;
    for (size_t kind = 0; kind < G_N_ELEMENTS(server->continuous); kind++)
        if (server->continuous[kind].feed)
            bytes += job_sampler_info(feed_job(server->continuous[kind].feed))->ring_bytes;
    for (GList *link = server->sessions; link; link = link->next) {
        const struct job *job = stream_job(((struct session *)link->data)->stream);
        bytes += job ? job_sampler_info(job)->ring_bytes : 0;
    }
    return bytes;
}

struct usage usage_measure(const struct server *server)
{
    struct rusage ended;
    getrusage(RUSAGE_CHILDREN, &ended);
    struct usage usage = {
        .time_us = g_get_monotonic_time(),
        .cpu_seconds = cpu_seconds(0) + seconds_of(ended.ru_utime) + seconds_of(ended.ru_stime),
        .memory_bytes = private_bytes(getpid()) + ring_bytes(server),
    };
    add_child(&usage, privileged_pid());
    add_debug_readers(&usage);
    return usage;
}
