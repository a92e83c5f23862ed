#include "profctl/capture/capture.h"
#include "profctl/capture/results.h"
#include "profctl/commands.h"

/* Returns the exit code. */
static int record(const struct cli_options *options, const struct capture_options *sampling,
                  json_t *request)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Invoker) invoker = sampling->as_root ? NULL : invoker_find();
    g_autofree char *name = g_path_get_basename(options->arguments[0]);
    g_autoptr(Results) results = results_open(options, invoker, name, false, &error);
    g_auto(Child) child = {0};
    if (!results || !child_prepare(&child, options->arguments, invoker, &error))
        return cli_fail(error);

    g_autoptr(Link) link = link_open(options, &error);
    struct capture capture = {.link = link, .child = &child};
    g_autoptr(Profile) profile = link ? capture_run(&capture, request, &error) : NULL;
    if (!profile)
        return cli_fail(error);

    int own_status = results_write(results, profile, &error) ? EXIT_OK : cli_fail(error);
    link_close(g_steal_pointer(&link));
    int status = capture_wait_for_child(&child);
    return status ? status : own_status;
}

static int run_record(const struct command *command, int argc, char **argv)
{
    g_auto(CliOptions) options = {0};
    g_auto(CaptureOptions) sampling = {0};
    g_autoptr(GError) error = NULL;
    if (!capture_parse(command, NULL, argc, argv, &options, &sampling, &error))
        return cli_fail(error);
    if (options.argument_count == 0)
        return cli_usage_error("record takes a command: profctl record -- COMMAND [ARG...]");
    json_auto_t *request = capture_request_new(&sampling, &error);
    return request ? record(&options, &sampling, request) : cli_fail(error);
}

const struct command record_command = {
    .name = "record",
    .usage = "[OPTION...] -- COMMAND [ARG...]",
    .summary = "Run a command, and profile it from its first instruction",
    .examples = "profctl record -- make -j8\n"
                "sudo profctl record -F 4999 -o server.html -- ./server --port 8080\n",
    .flags = CLI_SOCKET | CLI_OUTPUT | CLI_THREADS | CLI_COMMAND_FOLLOWS,
    .run = run_record,
};
