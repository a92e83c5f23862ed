#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "collectors/procfs.h"
#include "collectors/sampler_internal.h"

static char *explain_denial(const struct sampler_options *options)
{
    int64_t level = procfs_kernel_setting("perf_event_paranoid", 2);
    int64_t needed = options->scope != SCOPE_TREE ? 0 : options->event.exclude_user ? 1 : 2;
    const char *what = needed == 0   ? "a whole machine or cgroup"
                       : needed == 1 ? "the kernel"
                                     : "even your own processes";
    if (level > needed)
        return g_strdup_printf(
            "the kernel does not let you sample %s, because kernel.perf_event_paranoid is %" PRId64
            "; use sudo, or run: sudo sysctl kernel.perf_event_paranoid=%" PRId64,
            what, level, needed);
    if (options->scope == SCOPE_TREE)
        return g_strdup_printf("process %" PRIu32 " is another user's, or has changed its "
                               "privileges; use sudo",
                               options->pid);
    return g_strdup("a security policy forbids sampling");
}

static char *explain_missing_counter(const struct sampler_options *options)
{
    const char *name = event_spec_type(&options->event)->name;
    /* Linux 6.1 gives a cgroup perf_event's state only once some controller has been enabled. */
    if (options->scope == SCOPE_CGROUP && event_type_is_clock(event_spec_type(&options->event)))
        return g_strdup_printf("%s does not have the perf_event controller; on a fresh cgroup2 "
                               "mount, run: echo +pids >/sys/fs/cgroup/cgroup.subtree_control",
                               options->cgroup);
    if (options->event.precise)
        return g_strdup_printf("this machine cannot sample %s precisely, or at all; "
                               "try it without :p, or use -e " DEFAULT_EVENT,
                               name);
    return g_strdup_printf("this machine has no counter for %s (virtual machines often have no "
                           "hardware counters); use -e " DEFAULT_EVENT,
                           name);
}

static char *explain(const struct sampler_options *options, int cause, GFileError *code)
{
    *code = g_file_error_from_errno(cause);
    switch (cause) {
    case EACCES:
        return explain_denial(options);
    case EPERM:
        return g_strdup("a system call filter or security policy forbids perf_event_open; in a "
                        "container, add the capability SYS_ADMIN");
    case ESRCH:
        *code = G_FILE_ERROR_NOENT;
        return g_strdup_printf("there is no running process %" PRIu32, options->pid);
    case EBADF:
        *code = G_FILE_ERROR_NOENT;
        return g_strdup_printf("%s is not the directory of a cgroup with the perf_event controller",
                               options->cgroup);
    case ERANGE:
        *code = G_FILE_ERROR_INVAL;
        return g_strdup_printf(
            "%" PRIu32 " Hz is above the kernel's limit of %" PRId64 "; sample less often, or run: "
            "sudo sysctl kernel.perf_event_max_sample_rate=%" PRIu32,
            options->frequency, procfs_kernel_setting("perf_event_max_sample_rate", 0),
            options->frequency);
    case ENOENT:
    case EOPNOTSUPP:
    case ENODEV:
        *code = G_FILE_ERROR_NODEV;
        return explain_missing_counter(options);
    case ENOMEM:
        return g_strdup("there is no locked memory left for the rings; end another profiler, or "
                        "raise the limit with: ulimit -l 8192");
    case EMFILE:
        return g_strdup("too many open files, as each thread takes some for each CPU; use sudo, or "
                        "raise the limit with: ulimit -n");
    case ENOSYS:
        return g_strdup("this kernel has no perf events that profd can use");
    default:
        return g_strdup_printf("cannot sample %s: %s", event_spec_type(&options->event)->name,
                               g_strerror(cause));
    }
}

void sampler_explain_refusal(const struct sampler_options *options, int negative_errno,
                             GError **error)
{
    GFileError code;
    g_autofree char *message = explain(options, -negative_errno, &code);
    g_set_error_literal(error, G_FILE_ERROR, code, message);
}

static const char *explain_no_waits(int cause, GFileError *code)
{
    *code = G_FILE_ERROR_NODEV;
    switch (cause) {
    case EDOM:
        *code = G_FILE_ERROR_INVAL;
        return "measure time, in the kernel too; leave out -e";
    case ECANCELED:
        return "need BPF, which profd's configuration turns off";
    case EPERM:
        *code = G_FILE_ERROR_ACCES;
        if (geteuid() == 0)
            return "need BPF, which is refused although this is root: the capabilities CAP_BPF and "
                   "CAP_PERFMON are missing, or the kernel is locked down";
        return "need BPF, and so the capabilities CAP_BPF and CAP_PERFMON; use sudo";
    case EMEDIUMTYPE:
        return "of a cgroup need one of version 2";
    default:
        return NULL;
    }
}

void sampler_explain_no_waits(int negative_errno, GError **error)
{
    GFileError code;
    const char *cause = explain_no_waits(-negative_errno, &code);
    if (cause)
        g_set_error(error, G_FILE_ERROR, code, "off-CPU and wall profiles %s", cause);
    else
        g_set_error(error, G_FILE_ERROR, code,
                    "off-CPU and wall profiles need BPF on a 64-bit Linux 5.18 or later with BTF, "
                    "and before 6.16 with kprobes; this one says: %s",
                    g_strerror(-negative_errno));
}
