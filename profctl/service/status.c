#include "profctl/service/status.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "profctl/commands.h"
#include "profctl/describe.h"
#include "profctl/service/times.h"
#include "proto/text.h"

#define ANSWER_MS 10000

json_t *status_fetch(struct client *client, GError **error)
{
    if (!client_send(client, json_pack("{ss}", "op", "status"), error))
        return NULL;
    g_autoptr(GError) cause = NULL;
    json_t *status = NULL;
    if (poll(&(struct pollfd){.fd = client_fd(client), .events = POLLIN}, 1, ANSWER_MS) > 0)
        status = client_receive(client, &cause);
    if (cause)
        g_propagate_error(error, g_steal_pointer(&cause));
    else if (!status)
        g_set_error(error, CLI_ERROR, EXIT_NO_DAEMON,
                    "profd does not answer; see why with: journalctl -u profd");
    return status;
}

const json_t *status_find(const json_t *status, const char *path)
{
    size_t length = strcspn(path, ".");
    const json_t *member = json_object_getn(status, path, length);
    if (json_is_null(member))
        return NULL;
    return path[length] ? status_find(member, path + length + 1) : member;
}

GPtrArray *status_problems(const json_t *status)
{
    GPtrArray *problems = g_ptr_array_new_with_free_func(g_free);
    const json_t *list = json_object_get(status, "problems");
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_is_string(json_array_get(list, i)))
            g_ptr_array_add(problems, text_printable(json_string_value(json_array_get(list, i))));
    return problems;
}

/* By a letter: number, bytes, percentage, span of time, date, yes or no, text. */
static char *format_value(char style, const json_t *value)
{
    double number = json_number_value(value);
    switch (style) {
    case 'n':
        return describe_number(number);
    case 'b':
        return g_strdup_printf("%.1f MB", number / (1 << 20));
    case 'p':
        return g_strdup_printf("%.3g%%", number * 100);
    case 's':
        return time_format_span(json_integer_value(value));
    case 'd':
        return time_format(json_integer_value(value));
    case 'y':
        return g_strdup(json_is_true(value) ? "yes" : "no");
    default:
        return text_printable(json_is_string(value) ? json_string_value(value) : "");
    }
}

/* {STYLE:PATH} stands for a value. A line with a value that is absent is left out. */
static const char *const report[] = {
    "profd       {t:version}, process {t:pid}, up {s:uptime_ms}",
    "Sampling    {t:continuous.target} at {n:continuous.frequency} Hz on {n:continuous.cpus} CPUs, "
    "in windows of {s:continuous.interval_ms}; BPF: {y:continuous.bpf}",
    "Samples     {n:continuous.samples_per_second} a second; {n:continuous.samples} in all, "
    "{n:continuous.incomplete} incomplete, {n:continuous.lost} lost",
    "Off-CPU     {n:off_cpu.samples} waits in all, {n:off_cpu.incomplete} incomplete, "
    "{n:off_cpu.lost} lost",
    "Processes   {n:continuous.processes}; their events overflowed {n:continuous.overflows} times",
    "Cache       {b:cache.bytes} for {n:cache.loaded} of {n:cache.files} files, {n:cache.rules} "
    "rules, {n:cache.evictions} evictions",
    "Names       {n:naming.addresses} addresses; {n:naming.children} readers of debug information "
    "took {s:naming.child_cpu_ms} and at most {b:naming.child_peak_bytes}",
    "CPU         {p:cpu_share} of the machine lately (limit {p:cpu_limit}), {s:cpu_ms} in all",
    "Memory      {b:memory_bytes} (limit {b:memory_limit})",
    "History     {b:history.bytes} in {t:history.directory}",
    "            back to {d:history.oldest_ms}",
    "Clients     {n:clients} connected, {n:attachments} attached, {n:refused_clients} turned away; "
    "{n:missed_windows} windows missed",
};

static void write_line(GString *out, const char *line, const json_t *status)
{
    size_t start = out->len;
    for (const char *field; (field = strchr(line, '{')); line = strchr(field, '}') + 1) {
        g_autofree char *path = g_strndup(field + 3, strcspn(field + 3, "}"));
        const json_t *value = status_find(status, path);
        if (!value) {
            g_string_truncate(out, start);
            return;
        }
        g_autofree char *text = field[1] == 't' && json_is_integer(value)
                                    ? json_dumps(value, JSON_ENCODE_ANY)
                                    : format_value(field[1], value);
        g_string_append_printf(out, "%.*s%s", (int)(field - line), line, text);
    }
    g_string_append_printf(out, "%s\n", line);
}

static void write_text(GString *out, const json_t *status)
{
    for (size_t i = 0; i < G_N_ELEMENTS(report); i++)
        write_line(out, report[i], status);
    if (!status_find(status, "continuous"))
        g_string_append(out, "Sampling    only when a client attaches\n");
    if (!status_find(status, "history"))
        g_string_append(out, "History     none\n");
    g_autoptr(GPtrArray) problems = status_problems(status);
    for (guint i = 0; i < problems->len; i++)
        g_string_append_printf(out, "Problem     %s\n", (char *)problems->pdata[i]);
}

static void write_json(GString *out, const json_t *status)
{
    g_autofree char *text =
        json_dumps(status, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    g_string_append_printf(out, "%s\n", text);
}

static const struct {
    const char *name;
    void (*write)(GString *out, const json_t *status);
} formats[] = {{"text", write_text}, {"json", write_json}, {"prometheus", status_write_prometheus}};

static int run_status(const struct command *command, int argc, char **argv)
{
    g_autofree char *name = NULL;
    const GOptionEntry entries[] = {
        {"format", 0, 0, G_OPTION_ARG_FILENAME, &name, "text, json or prometheus", "FORMAT"},
        G_OPTION_ENTRY_NULL};
    g_auto(CliOptions) options = {0};
    g_autoptr(GError) error = NULL;
    if (!cli_parse(command, entries, argc, argv, &options, &error))
        return cli_fail(error);
    if (options.argument_count)
        return cli_usage_error("status takes no arguments");
    size_t format = 0;
    while (name && strcmp(name, formats[format].name) != 0)
        if (++format == G_N_ELEMENTS(formats))
            return cli_usage_error("the format must be text, json or prometheus, not '%s'", name);

    struct client *client = cli_connect(&options, &error);
    json_auto_t *status = client ? status_fetch(client, &error) : NULL;
    client_free(client);
    if (!status)
        return cli_fail(error);
    g_autoptr(GString) out = g_string_new(NULL);
    formats[format].write(out, status);
    if (fputs(out->str, stdout) != EOF && fflush(stdout) == 0)
        return EXIT_OK;
    cli_note("cannot write the status: %s", g_strerror(errno));
    return EXIT_FAILED;
}

const struct command status_command = {
    .name = "status",
    .usage = "[OPTION...]",
    .summary = "Show the daemon's rates, losses, caches and cost",
    .examples = "profctl status\nprofctl status --format prometheus\n",
    .flags = CLI_SOCKET,
    .run = run_status,
};
