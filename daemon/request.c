#include "daemon/request.h"

#include <inttypes.h>
#include <sys/syscall.h>

#include "collectors/descriptor.h"
#include "collectors/privileged.h"
#include "daemon/status.h"
#include "daemon/stream.h"
#include "proto/protocol.h"

#define ATTACH_FREQUENCY 999
#define MIN_INTERVAL_MS 100
/* A window costs as much as its distinct stacks, so long ones are cheap; early ones are safe. */
#define FIRST_ATTACH_INTERVAL_MS 1000
#define LONGEST_ATTACH_INTERVAL_MS 16000

static G_GNUC_PRINTF(3, 4) bool refuse(GError **error, enum protocol_error code, const char *format,
                                       ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(PROTOCOL_ERROR, code, format, arguments));
    va_end(arguments);
    return false;
}

enum field_type {
    FIELD_FLAG,
    FIELD_NUMBER,
    FIELD_TEXT,
    FIELD_ANY
};

/* `place` holds the default, as a bool, an int64_t, a const char * or a json_t *. */
struct field {
    const char *name;
    enum field_type type;
    void *place;
    int64_t least, most;
};

static bool read_field(const struct field *field, json_t *value, GError **error)
{
    switch (field->type) {
    case FIELD_FLAG:
        *(bool *)field->place = json_is_true(value);
        return json_is_boolean(value) ||
               refuse(error, PROTOCOL_ERROR_BAD_REQUEST, "%s must be true or false", field->name);
    case FIELD_NUMBER:
        *(int64_t *)field->place = json_integer_value(value);
        return (json_is_integer(value) && json_integer_value(value) >= field->least &&
                json_integer_value(value) <= field->most) ||
               refuse(error, PROTOCOL_ERROR_BAD_REQUEST,
                      "%s must be a whole number from %" PRId64 " to %" PRId64, field->name,
                      field->least, field->most);
    case FIELD_TEXT:
        *(const char **)field->place = json_string_value(value);
        return json_is_string(value) ||
               refuse(error, PROTOCOL_ERROR_BAD_REQUEST, "%s must be a string", field->name);
    default:
        *(json_t **)field->place = value;
        return true;
    }
}

/* `fields` ends with a zeroed one. A field that is misspelt must not be taken for absent. */
static bool read_fields(json_t *request, const struct field *fields, GError **error)
{
    const char *name;
    json_t *value;
    json_object_foreach(request, name, value)
    {
        const struct field *field = fields;
        while (field->name && !g_str_equal(field->name, name))
            field++;
        if (field->name ? !read_field(field, value, error)
                        : !g_str_equal(name, "op") && !refuse(error, PROTOCOL_ERROR_BAD_REQUEST,
                                                              "unknown field '%.64s'", name))
            return false;
    }
    return true;
}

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

static bool subscribe(struct session *session, json_t *request, GError **error)
{
    struct stream_options options = {0};
    struct form_flags flags = {0};
    json_t *filter = NULL;
    const struct field fields[] = {
        STREAM_FIELDS(options, flags), {"filter", FIELD_ANY, &filter, 0, 0}, {0}};
    if (!read_fields(request, fields, error))
        return false;
    if (!session->server->continuous)
        return refuse(error, PROTOCOL_ERROR_UNSUPPORTED, "this profd does not sample continuously");
    if (!filter_from_json(filter, &options.filter, error))
        return false;
    if (!filter_matches_kind(&options.filter, PROFILE_CPU)) {
        filter_clear(&options.filter);
        return refuse(error, PROTOCOL_ERROR_UNSUPPORTED, "this profd samples only CPU time");
    }

    options.form = form_of(flags);
    if (options.rhythm.duration_ms && !options.rhythm.interval_ms)
        options.rhythm.interval_ms = session->server->config->interval_ms;
    stream_subscribe(session, &options);
    return true;
}

/* Returns a pidfd, or a negative number. */
static int open_target(uint32_t pid, char **description, GError **error)
{
    g_autofree char *comm = procfs_read_text(privileged_open_proc(pid, pid, PROC_COMM));
    *description = g_strdup_printf("%s (%" PRIu32 ")", comm ? g_strchomp(comm) : "process", pid);
    int pidfd = or_errno(syscall(SYS_pidfd_open, pid, 0));
    if (pidfd < 0 && comm)
        refuse(error, PROTOCOL_ERROR_BAD_REQUEST,
               pidfd == -EINVAL || pidfd == -ENOENT ? "%s is a thread; give the ID of its process"
                                                    : "cannot watch %s",
               *description);
    else if (pidfd < 0)
        refuse(error, PROTOCOL_ERROR_NOT_FOUND, "there is no process %" PRIu32, pid);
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
    if (!job.target)
        job.target = description ? description : job.sampling.cgroup;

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

static bool attach(struct session *session, json_t *request, GError **error)
{
    struct stream_options options = {0};
    struct form_flags flags = {0};
    struct job_options job = {.event = DEFAULT_EVENT};
    struct sampler_options *sampling = &job.sampling;
    int64_t pid = 0, frequency = ATTACH_FREQUENCY;
    const char *kind = "cpu";
    bool machine = false;
    const struct field fields[] = {
        STREAM_FIELDS(options, flags),
        {"pid", FIELD_NUMBER, &pid, 1, INT32_MAX},
        {"cgroup", FIELD_TEXT, &sampling->cgroup, 0, 0},
        {"machine", FIELD_FLAG, &machine, 0, 0},
        {"frequency", FIELD_NUMBER, &frequency, 1, INT32_MAX},
        {"event", FIELD_TEXT, &job.event, 0, 0},
        {"kind", FIELD_TEXT, &kind, 0, 0},
        {"name", FIELD_TEXT, &job.target, 0, 0},
        {"on_exec", FIELD_FLAG, &sampling->on_exec, 0, 0},
        {"progress", FIELD_FLAG, &options.progress, 0, 0},
        {0},
    };
    if (!read_fields(request, fields, error) || !profile_kind_parse(kind, &job.kind, error) ||
        !event_spec_parse(job.event, &sampling->event, error))
        return false;
    if ((pid != 0) + (sampling->cgroup != NULL) + machine != 1 || (sampling->on_exec && !pid))
        return refuse(error, PROTOCOL_ERROR_BAD_REQUEST,
                      "attach takes one of pid, cgroup and machine, and on_exec only with pid");
    if (job.kind != PROFILE_CPU)
        return refuse(error, PROTOCOL_ERROR_UNSUPPORTED, "this profd samples only CPU time");

    sampling->scope = pid ? SCOPE_TREE : machine ? SCOPE_MACHINE : SCOPE_CGROUP;
    sampling->pid = pid;
    sampling->frequency = frequency;
    sampling->bpf = session->server->config->bpf;
    options.form = form_of(flags);
    if (!options.rhythm.interval_ms) {
        options.rhythm.interval_ms = FIRST_ATTACH_INTERVAL_MS;
        options.rhythm.longest_interval_ms = LONGEST_ATTACH_INTERVAL_MS;
    }
    return start_attach(session, job, &options, error);
}

/* With no stream there is nothing to say: it may have ended as this request was on its way. */
static bool stop(struct session *session, json_t *request G_GNUC_UNUSED,
                 GError **error G_GNUC_UNUSED)
{
    if (session->stream)
        stream_stop(session->stream);
    return true;
}

static bool status(struct session *session, json_t *request G_GNUC_UNUSED,
                   GError **error G_GNUC_UNUSED)
{
    connection_send(session->connection, status_describe(session->server));
    return true;
}

static const struct operation {
    const char *name;
    bool (*run)(struct session *session, json_t *request, GError **error);
    bool streams;
} operations[] = {
    {"subscribe", subscribe, true},
    {"attach", attach, true},
    {"stop", stop, false},
    {"status", status, false},
};

static bool dispatch(struct session *session, json_t *request, GError **error)
{
    const char *name = json_string_value(json_object_get(request, "op"));
    g_autoptr(GString) known = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(operations); i++) {
        const struct operation *operation = &operations[i];
        g_string_append_printf(known, "%s%s", i ? ", " : "", operation->name);
        if (g_strcmp0(name, operation->name) != 0)
            continue;
        if (operation->streams && session->stream)
            return refuse(error, PROTOCOL_ERROR_BAD_REQUEST,
                          "this connection has a stream already; stop it, or open another");
        return operation->run(session, request, error);
    }
    return refuse(error, PROTOCOL_ERROR_BAD_REQUEST, "\"op\" must be one of %s", known->str);
}

void request_handle(struct session *session, json_t *request)
{
    g_autoptr(GError) error = NULL;
    if (!dispatch(session, request, &error))
        connection_send_error(session->connection, error);
}
