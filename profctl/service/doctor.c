/* Each check tries the thing itself where it can, rather than comparing version numbers. */
#include <errno.h>
#include <grp.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <pwd.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "profctl/commands.h"
#include "profctl/service/status.h"
#include "proto/protocol.h"
#include "proto/text.h"

#define ATTACH_FREQUENCY 999
#define AMPLE_LOCKED_BYTES_PER_CPU (1 << 20)
#define AMPLE_FILES 4096

enum verdict {
    GOOD,
    WARNING,
    BAD
};

struct checkup {
    const struct cli_options *options;
    json_t *status; /* of the service, if it answered */
    enum verdict worst;
};

/* `fix` is NULL if all is well. */
G_GNUC_PRINTF(5, 6)
static void report(struct checkup *checkup, enum verdict verdict, const char *subject,
                   const char *fix, const char *format, ...)
{
    static const char *const words[] = {"ok", "warn", "FAIL"}, *const colors[] = {"32", "33", "31"};
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *finding = text_printable(text);
    if (cli_use_color(stdout))
        printf("\033[%sm%-4s\033[0m", colors[verdict], words[verdict]);
    else
        printf("%-4s", words[verdict]);
    printf("  %-12s %s\n", subject, finding);
    if (fix)
        printf("%19sFix: %s\n", "", fix);
    checkup->worst = MAX(checkup->worst, verdict);
}

static int64_t kernel_setting(const char *name, int64_t otherwise)
{
    g_autofree char *path = g_strconcat("/proc/sys/kernel/", name, NULL);
    g_autofree char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? g_ascii_strtoll(text, NULL, 10)
                                                        : otherwise;
}

/* Opens a disabled event on this process. Returns 0 or an errno. */
static int try_event(bool with_kernel)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .size = sizeof attr,
                                   .config = PERF_COUNT_SW_CPU_CLOCK,
                                   .sample_period = 1000000,
                                   .sample_type = PERF_SAMPLE_STACK_USER,
                                   .sample_stack_user = 8192,
                                   .disabled = 1,
                                   .exclude_kernel = !with_kernel};
    int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? errno : close(fd);
}

static void check_kernel(struct checkup *checkup)
{
    struct utsname kernel;
    uname(&kernel);
    if (strverscmp(kernel.release, "5.10") < 0)
        report(checkup, BAD, "kernel", "boot Linux 5.10 or later", "Linux %s is too old",
               kernel.release);
    else if (kernel_setting("perf_event_paranoid", INT64_MAX) == INT64_MAX)
        report(checkup, BAD, "kernel", "boot a kernel built with CONFIG_PERF_EVENTS",
               "Linux %s has no perf events", kernel.release);
    else
        report(checkup, GOOD, "kernel", NULL, "Linux %s on %s", kernel.release, kernel.machine);

    if (kernel_setting("kptr_restrict", 0) >= 2)
        report(checkup, WARNING, "kernel", "sudo sysctl kernel.kptr_restrict=1",
               "kptr_restrict is 2, which hides the addresses of the kernel's functions");
}

static void check_permissions(struct checkup *checkup)
{
    int paranoid = (int)kernel_setting("perf_event_paranoid", 0), refusal = try_event(false);
    if (try_event(true) == 0)
        report(checkup, GOOD, "permissions", NULL, "this user may sample user and kernel code");
    else if (checkup->status)
        report(checkup, GOOD, "permissions", NULL, "this user may sample through the service");
    else if (!refusal)
        report(checkup, WARNING, "permissions", "use sudo, or the service",
               "at perf_event_paranoid %d this user samples only its own processes, in user mode",
               paranoid);
    else if (paranoid > 2 && geteuid() != 0)
        report(checkup, BAD, "permissions",
               "use sudo or the service, or: sudo sysctl kernel.perf_event_paranoid=2",
               "at perf_event_paranoid %d this user may sample nothing", paranoid);
    else
        report(checkup, BAD, "permissions",
               "in a container, add CAP_PERFMON and CAP_SYS_ADMIN and allow perf_event_open",
               "perf_event_open is refused: %s", g_strerror(refusal));
}

static bool may_use_bpf(void)
{
    union bpf_attr map;
    memset(&map, 0, sizeof map);
    map.map_type = BPF_MAP_TYPE_LRU_HASH; /* one of the kinds that need privilege */
    map.key_size = map.value_size = sizeof(uint32_t);
    map.max_entries = 1;
    int fd = (int)syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof map);
    return fd >= 0 && close(fd) == 0;
}

static void check_bpf(struct checkup *checkup)
{
    static const char without[] = "stacks end at 64 KB, and there are no off-CPU profiles";
    const json_t *in_service = status_find(checkup->status, "continuous.bpf");
    if (json_is_true(in_service))
        report(checkup, GOOD, "BPF", NULL, "the service uses it");
    else if (!g_file_test("/sys/kernel/btf/vmlinux", G_FILE_TEST_EXISTS))
        report(checkup, WARNING, "BPF", "boot a kernel built with CONFIG_DEBUG_INFO_BTF",
               "the kernel has no BTF, so %s", without);
    else if (in_service)
        report(checkup, WARNING, "BPF", "set bpf = yes in profd.conf, on Linux 5.17 or later",
               "the service does not use it, so %s", without);
    else if (!may_use_bpf())
        report(checkup, WARNING, "BPF", "use sudo or the service; in a container, add CAP_BPF",
               "this user may not load programs, so %s", without);
    else
        report(checkup, GOOD, "BPF", NULL, "this user may load programs, and the kernel has BTF");
}

static void check_limits(struct checkup *checkup)
{
    enum verdict before = checkup->worst;
    checkup->worst = GOOD;
    int rate = (int)kernel_setting("perf_event_max_sample_rate", INT32_MAX);
    if (rate < ATTACH_FREQUENCY)
        report(checkup, WARNING, "limits", "sudo sysctl kernel.perf_event_max_sample_rate=100000",
               "the kernel allows only %d samples a second", rate);

    struct rlimit locked, files;
    getrlimit(RLIMIT_MEMLOCK, &locked);
    getrlimit(RLIMIT_NOFILE, &files);
    bool on_its_own = !checkup->status;
    if (on_its_own && geteuid() != 0 &&
        locked.rlim_max / sysconf(_SC_NPROCESSORS_ONLN) < AMPLE_LOCKED_BYTES_PER_CPU)
        report(checkup, WARNING, "limits",
               "raise memlock in /etc/security/limits.conf, or use sudo",
               "%ju KB of locked memory makes for small rings and short stack copies",
               (uintmax_t)locked.rlim_max >> 10);
    if (on_its_own && files.rlim_max < AMPLE_FILES)
        report(checkup, WARNING, "limits", "raise nofile in /etc/security/limits.conf",
               "%ju open files are too few for a program with many threads",
               (uintmax_t)files.rlim_max);

    if (checkup->worst == GOOD)
        report(checkup, GOOD, "limits", NULL, "sample rate, locked memory and open files suffice");
    checkup->worst = MAX(checkup->worst, before);
}

/* Whether the user is in the group on paper, whatever this session has. */
static bool is_listed_in_group(void)
{
    const struct passwd *user = getpwuid(getuid());
    const struct group *group = getgrnam("profd");
    return user && group && g_strv_contains((const char *const *)group->gr_mem, user->pw_name);
}

static void report_unreachable(struct checkup *checkup, const GError *error)
{
    enum verdict verdict = checkup->options->socket_named ? BAD : WARNING;
    const char *fix = "sudo systemctl enable --now profd";
    if (g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_ACCES))
        fix = is_listed_in_group() ? "log in again, to take up your membership of the group profd"
                                   : "sudo usermod -aG profd $USER, and log in again";
    else if (error->domain != G_FILE_ERROR) {
        verdict = BAD;
        fix = error->domain == PROTOCOL_ERROR ? "raise max-clients in profd.conf"
                                              : "profd --check && sudo systemctl restart profd";
    } else if (checkup->options->socket_named)
        fix = "start profd with that --socket";
    else if (!getgrnam("profd"))
        fix = "sudo systemd-sysusers && sudo systemctl enable --now profd";
    report(checkup, verdict, "service", fix, "%s", error->message);
}

static void check_service(struct checkup *checkup, const GError *error)
{
    if (!checkup->status) {
        report_unreachable(checkup, error);
        return;
    }
    const char *version = json_string_value(status_find(checkup->status, "version"));
    if (g_strcmp0(version, PACKAGE_VERSION) != 0)
        report(checkup, WARNING, "service", "sudo systemctl restart profd",
               "it is not version " PACKAGE_VERSION ", as this profctl is");
    else
        report(checkup, GOOD, "service", NULL, "profd answers at %s", checkup->options->socket);

    /* The daemon words each as "WHAT. Fix: HOW". */
    g_autoptr(GPtrArray) problems = status_problems(checkup->status);
    for (guint i = 0; i < problems->len; i++) {
        g_auto(GStrv) parts = g_strsplit(problems->pdata[i], ". Fix: ", 2);
        if (parts[0])
            report(checkup, BAD, "service", parts[1], "%s", parts[0]);
    }
}

static int run_doctor(const struct command *command, int argc, char **argv)
{
    g_auto(CliOptions) options = {0};
    g_autoptr(GError) error = NULL;
    if (!cli_parse(command, NULL, argc, argv, &options, &error))
        return cli_fail(error);
    if (options.argument_count)
        return cli_usage_error("doctor takes no arguments");

    struct client *client = client_connect(options.socket, &error);
    json_auto_t *status = client ? status_fetch(client, &error) : NULL;
    client_free(client);
    struct checkup checkup = {.options = &options, .status = status};
    check_kernel(&checkup);
    check_permissions(&checkup);
    check_bpf(&checkup);
    check_limits(&checkup);
    check_service(&checkup, error);
    return checkup.worst == BAD ? EXIT_FAILED : EXIT_OK;
}

const struct command doctor_command = {
    .name = "doctor",
    .usage = "[OPTION...]",
    .summary = "Check this machine and the service, and say how to fix them",
    .examples = "profctl doctor\n",
    .flags = CLI_SOCKET,
    .run = run_doctor,
};
