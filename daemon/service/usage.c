#include "daemon/service/usage.h"

#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "collectors/privileged.h"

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

static uint64_t resident_bytes(pid_t pid, bool with_shared)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/statm", pid), *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return 0;
    char *next = text;
    (void)g_ascii_strtoull(next, &next, 10);
    uint64_t resident = g_ascii_strtoull(next, &next, 10);
    uint64_t shared = g_ascii_strtoull(next, &next, 10);
    return (with_shared ? resident : resident - shared) * sysconf(_SC_PAGESIZE);
}

struct usage usage_measure(void)
{
    struct rusage children;
    getrusage(RUSAGE_CHILDREN, &children);
    return (struct usage){
        .time_us = g_get_monotonic_time(),
        .cpu_seconds = cpu_seconds(0) + cpu_seconds(privileged_pid()) +
                       seconds_of(children.ru_utime) + seconds_of(children.ru_stime),
        .memory_bytes = resident_bytes(getpid(), true) + resident_bytes(privileged_pid(), false),
    };
}
