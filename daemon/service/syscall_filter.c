#include "daemon/service/syscall_filter.h"

#include <errno.h>
#include <glib.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* libseccomp skips a name that this machine lacks, so 32-bit spellings stand beside the others. */
static const char always[] =
    /* memory */
    "brk madvise membarrier memfd_create mmap mmap2 mprotect mremap munmap "
    /* descriptors and files */
    "read write close close_range dup dup2 dup3 pipe2 fcntl fcntl64 flock lseek _llseek pread64 "
    "preadv preadv2 pwrite64 readv writev open openat openat2 access faccessat faccessat2 stat "
    "stat64 lstat lstat64 fstat fstat64 newfstatat fstatat64 statx statfs statfs64 fstatfs "
    "fstatfs64 getdents64 getcwd readlink readlinkat fadvise64 fadvise64_64 arm_fadvise64_64 "
    /* history, and the cache of debug files */
    "fsync fdatasync ftruncate ftruncate64 fchmod mkdir mkdirat rename renameat renameat2 unlink "
    "unlinkat umask "
    /* waiting, and time */
    "futex futex_time64 poll ppoll ppoll_time64 epoll_create1 epoll_ctl epoll_wait epoll_pwait "
    "eventfd2 timerfd_create timerfd_settime timerfd_settime64 signalfd4 nanosleep clock_nanosleep "
    "clock_nanosleep_time64 clock_gettime clock_gettime64 clock_getres clock_getres_time64 "
    "gettimeofday sched_yield restart_syscall alarm setitimer "
    "timer_create timer_settime timer_settime64 timer_delete "
    /* sockets that are already open */
    "accept4 recv recvfrom recvmsg send sendto sendmsg shutdown socketpair getsockopt setsockopt "
    "getsockname getpeername "
    /* threads, signals, and the child that reads debug information */
    "execve setpgid vfork wait4 waitid pidfd_open pidfd_send_signal kill tgkill exit exit_group "
    "rt_sigaction rt_sigprocmask rt_sigreturn sigreturn sigaltstack set_robust_list "
    "set_tid_address rseq arch_prctl set_tls cacheflush prctl seccomp setpriority getpriority "
    "sched_getaffinity sched_setaffinity sched_getparam sched_getscheduler sched_getattr "
    "sched_setattr prlimit64 getrlimit ugetrlimit setrlimit "
    /* facts */
    "getpid getppid gettid getuid getuid32 geteuid geteuid32 getgid getgid32 getegid getegid32 "
    "getresuid getresuid32 getresgid getresgid32 capget getrusage getrandom getcpu sysinfo uname"
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    /* A sanitizer's runtime stops its own threads, and probes its address space. */
    " ptrace personality pipe getdents"
#endif
    ;

static const char for_debuginfod[] =
    "socket connect bind sendmmsg select _newselect pselect6 pselect6_time64 utimensat "
    "utimensat_time64 chmod fchmodat rmdir chdir fchdir";

static int allow_all(scmp_filter_ctx filter, const char *names)
{
    g_auto(GStrv) list = g_strsplit(names, " ", 0);
    int result = 0;
    for (char **name = list; *name && result == 0; name++) {
        int number = seccomp_syscall_resolve_name(*name);
        if (number != __NR_SCMP_ERROR)
            result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0);
    }
    return result;
}

static int allow_if(scmp_filter_ctx filter, int call, unsigned argument, uint32_t mask,
                    uint32_t value)
{
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 1,
                            SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, value));
}

/* clone3 keeps its flags where a filter cannot see them; on ENOSYS glibc uses clone. */
static int allow_by_argument(scmp_filter_ctx filter)
{
    const uint32_t namespaces = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC |
                                CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
    const uint32_t family = _IOC_TYPEMASK << _IOC_TYPESHIFT;
    static const uint32_t requests[] = {FIONREAD, FIONBIO, TCGETS};

    int result = allow_if(filter, SCMP_SYS(clone), 0, namespaces, 0);
    if (result == 0)
        result = allow_if(filter, SCMP_SYS(ioctl), 1, family, PERF_EVENT_IOC_ENABLE & family);
    for (size_t i = 0; i < G_N_ELEMENTS(requests) && result == 0; i++)
        result = allow_if(filter, SCMP_SYS(ioctl), 1, UINT32_MAX, requests[i]);
    return result;
}

static int allow_local_datagrams(scmp_filter_ctx filter)
{
    return seccomp_rule_add(
        filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 2, SCMP_A0(SCMP_CMP_EQ, AF_UNIX),
        SCMP_A1(SCMP_CMP_MASKED_EQ, (uint32_t) ~(SOCK_CLOEXEC | SOCK_NONBLOCK), SOCK_DGRAM));
}

int syscall_filter_install(bool network)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    if (!filter)
        return -ENOMEM;
    int result = seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1);
    if (result == 0)
        result = allow_all(filter, always);
    if (result == 0)
        result = allow_by_argument(filter);
    if (result == 0)
        result = network ? allow_all(filter, for_debuginfod) : allow_local_datagrams(filter);
    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    return result;
}
