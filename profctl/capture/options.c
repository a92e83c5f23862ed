/* From the command line to an attach request. */
#include "profctl/capture/capture.h"
#include "proto/protocol.h"

void capture_options_clear(struct capture_options *options)
{
    g_free(options->duration);
    g_free(options->frequency);
    g_free(options->event);
}

bool capture_parse(const struct command *command, const GOptionEntry *entries, int argc,
                   char **argv, struct cli_options *shared, struct capture_options *options,
                   GError **error)
{
    const GOptionEntry common[] = {
        {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &options->duration,
         "Stop sampling after this long: 500ms, 30s, 5m", "DURATION"},
        {"frequency", 'F', 0, G_OPTION_ARG_FILENAME, &options->frequency,
         "Samples a second on each CPU (999)", "HZ"},
        {"event", 'e', 0, G_OPTION_ARG_FILENAME, &options->event,
         "What to sample on (cpu-clock): cycles, cache-misses:u, page-faults, ...", "EVENT"},
        {"off-cpu", 0, 0, G_OPTION_ARG_NONE, &options->off_cpu, "Show where threads wait", NULL},
        {"wall", 0, 0, G_OPTION_ARG_NONE, &options->wall, "Show running and waiting together",
         NULL},
        {"as-root", 0, 0, G_OPTION_ARG_NONE, &options->as_root,
         "Under sudo, act as root and not as the invoking user", NULL},
    };
    g_autoptr(GArray) all = g_array_new(true, true, sizeof(GOptionEntry));
    g_array_append_vals(all, common, G_N_ELEMENTS(common));
    for (; entries && entries->long_name; entries++)
        g_array_append_vals(all, entries, 1);
    return cli_parse(command, (const GOptionEntry *)all->data, argc, argv, shared, error);
}

static bool set_number(json_t *request, const char *field, const char *text, const char *what,
                       GError **error)
{
    guint64 number;
    if (g_ascii_string_to_unsigned(text, 10, 1, INT32_MAX, &number, NULL))
        return json_object_set_new(request, field, json_integer((json_int_t)number)) == 0;
    g_set_error(error, CLI_ERROR, EXIT_USAGE, "'%s' is not %s", text, what);
    return false;
}

json_t *capture_request_new(const struct capture_options *options, GError **error)
{
    if (options->off_cpu && options->wall) {
        g_set_error(error, CLI_ERROR, EXIT_USAGE, "give --off-cpu or --wall, not both");
        return NULL;
    }
    enum profile_kind kind = options->off_cpu ? PROFILE_OFF_CPU
                             : options->wall  ? PROFILE_WALL
                                              : PROFILE_CPU;
    json_auto_t *request =
        json_pack("{ss sb ss}", "op", "attach", "detail", true, "kind", profile_kind_name(kind));

    int64_t duration_ms;
    if (options->duration) {
        if (!duration_parse(options->duration, &duration_ms, error))
            return NULL;
        json_object_set_new(request, "duration_ms", json_integer(duration_ms));
    }
    if (options->frequency && !set_number(request, "frequency", options->frequency,
                                          "a number of samples a second, such as 999", error))
        return NULL;
    if (options->event)
        request_set_text(request, "event", options->event);
    return json_incref(request);
}

bool capture_request_set_pid(json_t *request, const char *text, GError **error)
{
    return set_number(request, "pid", text, "a process ID", error);
}

void request_set_text(json_t *request, const char *field, const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    json_object_set_new(request, field, json_string(valid));
}
