#include "daemon/stream_request.h"

#include <inttypes.h>
#include <sys/syscall.h>

#include "collectors/descriptor.h"
#include "collectors/privileged.h"
#include "daemon/request.h"
#include "daemon/service/access.h"
#include "daemon/service/cgroup_dir.h"
#include "daemon/stream.h"

#define MAX_QUERIES 8
#define MAX_JOINED_WINDOWS 10000
#define LARGEST_NUMBER (INT64_C(1) << 53)
#define ATTACH_FREQUENCY 999
#define MIN_INTERVAL_MS 100
#define ATTACH_INTERVAL_MS 1000

struct form_flags {
    bool detail, threads;
};

#define STREAM_FIELDS(options, flags)                                                              \
    {"detail", FIELD_FLAG, &(flags).detail, 0, 0},                                                 \
        {"threads", FIELD_FLAG, &(flags).threads, 0, 0},                                           \
        {"duration_ms", FIELD_NUMBER, &(options).rhythm.duration_ms, 1, DURATION_MAX_MS},          \
    {                                                                                              \
        "interval_ms", FIELD_NUMBER, &(options).rhythm.interval_ms, MIN_INTERVAL_MS,               \
            DURATION_MAX_MS                                                                        \
    }

static enum window_form form_of(struct form_flags flags)
{
    return flags.detail ? WINDOW_DETAIL : flags.threads ? WINDOW_FOLDED_BY_THREAD : WINDOW_FOLDED;
}

static bool admit_query(struct server *server, GError **error)
{
    server->upkeep.on_demand = true;
    return server_count_streams(server).queries < MAX_QUERIES ||
           request_refuse(error, PROTOCOL_ERROR_LIMIT, "%d clients are reading history already",
                          MAX_QUERIES);
}

static bool check_sampled(const struct server *server, enum profile_kind kind, GError **error)
{
    static const char *const hints[] = {[PROFILE_CPU] = "",
                                        [PROFILE_OFF_CPU] = "; set off-cpu = yes in profd.conf",
                                        [PROFILE_WALL] = "; attach to the target"};
    return server->continuous[kind].feed ||
           request_refuse(error, PROTOCOL_ERROR_UNSUPPORTED,
                          "this profd takes no continuous %s profile%s", profile_kind_name(kind),
                          hints[kind]);
}

bool request_subscribe(struct session *session, json_t *request, GError **error)
{
    struct stream_options options = {0};
    struct form_flags flags = {0};
    json_t *filter = NULL;
    int64_t after = -1, since_ms = -1;
    const struct field fields[] = {STREAM_FIELDS(options, flags),
                                   {"filter", FIELD_ANY, &filter, 0, 0},
                                   {"after", FIELD_NUMBER, &after, 0, LARGEST_NUMBER},
                                   {"since_ms", FIELD_NUMBER, &since_ms, 0, LARGEST_NUMBER},
                                   {0}};
    if (!request_read_fields(request, fields, error))
        return false;
    bool resumes = after >= 0 || since_ms >= 0;
    if (resumes && (options.rhythm.duration_ms || options.rhythm.interval_ms))
        return request_refuse(error, PROTOCOL_ERROR_BAD_REQUEST,
                              "after and since_ms go with neither interval_ms nor duration_ms");
    if (!filter_from_json(filter, &options.filter, error))
        return false;
    if (!check_sampled(session->server, options.filter.kind, error) ||
        (resumes && !admit_query(session->server, error))) {
        filter_clear(&options.filter);
        return false;
    }

    options.form = form_of(flags);
    if (options.rhythm.duration_ms && !options.rhythm.interval_ms)
        options.rhythm.interval_ms = session->server->config->interval_ms;
    if (resumes)
        stream_replay(session,
                      &(struct history_selection){.since_ms = since_ms,
                                                  .until_ms = LARGEST_NUMBER,
                                                  .after = MAX(after, 0),
                                                  .report_missed = after >= 0,
                                                  .filter = options.filter,
                                                  .form = options.form},
                      true);
    else
        stream_subscribe(session, &options);
    return true;
}

bool request_history(struct session *session, json_t *request, GError **error)
{
    struct history_selection selection = {.until_ms = LARGEST_NUMBER};
    struct form_flags flags = {0};
    json_t *filter = NULL;
    int64_t max_windows = 0;
    const struct field fields[] = {
        {"since_ms", FIELD_NUMBER, &selection.since_ms, 0, LARGEST_NUMBER},
        {"until_ms", FIELD_NUMBER, &selection.until_ms, 0, LARGEST_NUMBER},
        {"filter", FIELD_ANY, &filter, 0, 0},
        {"detail", FIELD_FLAG, &flags.detail, 0, 0},
        {"threads", FIELD_FLAG, &flags.threads, 0, 0},
        {"max_windows", FIELD_NUMBER, &max_windows, 1, MAX_JOINED_WINDOWS},
        {0},
    };
    if (!request_read_fields(request, fields, error))
        return false;
    if (!session->server->history) {
        g_propagate_error(error, g_error_copy(session->server->history_error));
        return false;
    }
    if (!admit_query(session->server, error) || !filter_from_json(filter, &selection.filter, error))
        return false;
    selection.form = form_of(flags);
    selection.max_windows = max_windows;
    selection.max_bytes = session->server->config->memory_limit / 2;
    stream_replay(session, &selection, false);
    return true;
}

/* Returns a pidfd, or a negative number. */
static int open_target(uint32_t pid, char **description, GError **error)
{
    g_autofree char *comm = procfs_read_text(privileged_open_proc(pid, pid, PROC_COMM));
    *description = g_strdup_printf("%s (%" PRIu32 ")", comm ? g_strchomp(comm) : "process", pid);
    int pidfd = or_errno(syscall(SYS_pidfd_open, pid, 0));
    if (pidfd < 0 && comm)
        request_refuse(error, PROTOCOL_ERROR_BAD_REQUEST,
                       pidfd == -EINVAL || pidfd == -ENOENT
                           ? "%s is a thread; give the ID of its process"
                           : "cannot watch %s",
                       *description);
    else if (pidfd < 0)
        request_refuse(error, PROTOCOL_ERROR_NOT_FOUND, "there is no process %" PRIu32, pid);
    return pidfd;
}

static bool start_attach(struct session *session, struct job_options job,
                         struct stream_options *options, GError **error)
{
    g_autofree char *description = NULL;
    auto_close int pidfd = -1;
    if (job.sampling.scope == SCOPE_TREE) {
        pidfd = open_target(job.sampling.pid, &description, error);
        if (pidfd < 0)
            return false;
    }
    const char *target = description ? description : job.sampling.cgroup;
    if (!access_check_attach(session, &job, target ? target : "the whole machine", error))
        return false;
    job.target = job.target ? job.target : target;
    job.sampling.bpf = session->server->config->bpf;
    session->server->upkeep.on_demand = true;

    struct feed *feed = feed_new(session->server->pipeline, &job, error);
    if (!feed)
        return false;
    const struct sampler_info *info = job_sampler_info(feed_job(feed));
    connection_send(session->connection,
                    json_pack("{ss sb sb sI}", "type", "attached", "user_only", info->user_only,
                              "bpf", info->bpf, "stack_bytes", (json_int_t)info->stack_bytes));
    stream_attach(session, options, feed, descriptor_steal(&pidfd));
    return true;
}

bool request_attach(struct session *session, json_t *request, GError **error)
{
    struct stream_options options = {0};
    struct form_flags flags = {0};
    struct job_options job = {.event = DEFAULT_EVENT};
    struct sampler_options *sampling = &job.sampling;
    /* The kernel lowers its limit by itself on a machine where sampling is slow. */
    int64_t kernel_limit = procfs_kernel_setting("perf_event_max_sample_rate", ATTACH_FREQUENCY);
    int64_t pid = 0, frequency = MIN(ATTACH_FREQUENCY, kernel_limit);
    const char *kind = "cpu", *cgroup = NULL, *unit = NULL;
    bool machine = false;
    const struct field fields[] = {
        STREAM_FIELDS(options, flags),
        {"pid", FIELD_NUMBER, &pid, 1, INT32_MAX},
        {"cgroup", FIELD_TEXT, &cgroup, 0, 0},
        {"unit", FIELD_TEXT, &unit, 0, 0},
        {"machine", FIELD_FLAG, &machine, 0, 0},
        {"frequency", FIELD_NUMBER, &frequency, 1, INT32_MAX},
        {"event", FIELD_TEXT, &job.event, 0, 0},
        {"kind", FIELD_TEXT, &kind, 0, 0},
        {"name", FIELD_TEXT, &job.target, 0, 0},
        {"on_exec", FIELD_FLAG, &sampling->on_exec, 0, 0},
        {"progress", FIELD_FLAG, &options.progress, 0, 0},
        {0},
    };
    if (!request_read_fields(request, fields, error) ||
        !profile_kind_parse(kind, &job.kind, error) ||
        !event_spec_parse(job.event, &sampling->event, error))
        return false;
    if ((pid != 0) + (cgroup != NULL) + (unit != NULL) + machine != 1 ||
        (sampling->on_exec && !pid))
        return request_refuse(
            error, PROTOCOL_ERROR_BAD_REQUEST,
            "attach takes one of pid, cgroup, unit and machine, and on_exec only with pid");
    g_autofree char *directory = cgroup ? cgroup_dir_of_path(cgroup, error)
                                 : unit ? cgroup_dir_of_unit(unit, error)
                                        : NULL;
    if (!directory && (cgroup || unit))
        return false;

    job.target = job.target ? job.target : unit;
    sampling->cgroup = directory;
    sampling->scope = pid ? SCOPE_TREE : machine ? SCOPE_MACHINE : SCOPE_CGROUP;
    sampling->pid = pid;
    sampling->frequency = frequency;
    options.form = form_of(flags);
    if (!options.rhythm.interval_ms) {
        options.rhythm.interval_ms = ATTACH_INTERVAL_MS;
        options.rhythm.thrifty = true;
        job.patient = true;
    }
    return start_attach(session, job, &options, error);
}
