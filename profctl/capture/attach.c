#include <unistd.h>

#include "profctl/capture/capture.h"
#include "profctl/capture/results.h"
#include "profctl/commands.h"

struct target {
    char *unit, *cgroup;
};

/* Returns a word for the names of new files. */
static const char *set_target(json_t *request, const struct cli_options *options,
                              const struct target *target, GError **error)
{
    if (options->argument_count + (target->unit != NULL) + (target->cgroup != NULL) != 1) {
        g_set_error(error, CLI_ERROR, EXIT_USAGE, "attach takes one PID, --unit or --cgroup");
        return NULL;
    }
    if (options->argument_count > 0)
        return capture_request_set_pid(request, options->arguments[0], error)
                   ? options->arguments[0]
                   : NULL;
    const char *name = target->unit ? target->unit : target->cgroup;
    request_set_text(request, target->unit ? "unit" : "cgroup", name);
    return name;
}

static bool attach(const struct cli_options *options, const struct capture_options *sampling,
                   const struct target *target, GError **error)
{
    json_auto_t *request = capture_request_new(sampling, error);
    const char *name = request ? set_target(request, options, target, error) : NULL;
    if (!name)
        return false;
    g_autoptr(Invoker) invoker = sampling->as_root ? NULL : invoker_find();
    g_autoptr(Results) results =
        results_open(options, invoker, name, !isatty(STDOUT_FILENO), error);
    g_autoptr(Link) link = results ? link_open(options, error) : NULL;
    if (!link)
        return false;

    struct capture capture = {.link = link, .live_line = isatty(STDERR_FILENO)};
    g_autoptr(Profile) profile = capture_run(&capture, request, error);
    return profile && results_write(results, profile, error);
}

static int run_attach(const struct command *command, int argc, char **argv)
{
    g_auto(CliOptions) options = {0};
    g_auto(CaptureOptions) sampling = {0};
    g_autofree char *unit = NULL, *cgroup = NULL;
    const GOptionEntry entries[] = {
        {"unit", 0, 0, G_OPTION_ARG_FILENAME, &unit, "Sample a systemd unit", "NAME"},
        {"cgroup", 0, 0, G_OPTION_ARG_FILENAME, &cgroup, "Sample a cgroup", "PATH"},
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GError) error = NULL;
    if (!capture_parse(command, entries, argc, argv, &options, &sampling, &error) ||
        !attach(&options, &sampling, &(struct target){unit, cgroup}, &error))
        return cli_fail(error);
    return EXIT_OK;
}

const struct command attach_command = {
    .name = "attach",
    .usage = "PID [OPTION...]",
    .summary = "Profile a running process, and the threads and children that it starts",
    .examples = "profctl attach 1234\n"
                "profctl attach 1234 -d 30s -o cpu.svg\n"
                "sudo profctl attach --unit nginx -d 10s | grep ssl_\n",
    .flags = CLI_SOCKET | CLI_OUTPUT | CLI_THREADS,
    .run = run_attach,
};
