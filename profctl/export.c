#include "profctl/commands.h"

#include "profctl/input.h"
#include "profctl/output.h"

static int run_export(const struct command *command, int argc, char **argv)
{
    g_auto(CliOptions) options = {0};
    g_autoptr(GError) error = NULL;
    if (!cli_parse(command, NULL, argc, argv, &options, &error))
        return cli_fail(error);
    g_autoptr(Output) output = output_open(options.output, &options, NULL, &error);
    if (!output)
        return cli_fail(error);

    g_autoptr(Profile) profile = input_read(options.arguments, &options.filter, &error);
    if (!profile)
        return cli_fail(error);
    return output_write(output, profile, &error) ? EXIT_OK : cli_fail(error);
}

const struct command export_command = {
    .name = "export",
    .usage = "FILE... [OPTION...]",
    .summary = "Write a flame graph or a profile",
    .examples = "profctl export profile.json -o profile.svg\n",
    .flags = CLI_SOCKET | CLI_OUTPUT | CLI_THREADS | CLI_FILTERS,
    .run = run_export,
};
