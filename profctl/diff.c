#include "profctl/commands.h"

#include <string.h>

#include "profctl/comparison.h"
#include "profctl/input.h"
#include "profctl/output.h"
#include "profctl/service/history.h"
#include "proto/profile_merge.h"

/* Where the ".." of TIME..TIME is, or NULL if `argument` names a file. No time has a slash. */
static const char *find_range(const char *argument)
{
    if (g_file_test(argument, G_FILE_TEST_EXISTS) || strchr(argument, '/'))
        return NULL;
    return strstr(argument, "..");
}

static struct profile *read_side(char *argument, const char *state_dir,
                                 const struct cli_options *options, GError **error)
{
    const char *dots = find_range(argument);
    if (!dots)
        return input_read((char *[]){argument, NULL}, options, error);
    g_autofree char *since = g_strndup(argument, dots - argument);
    struct history_request request = {
        .options = options,
        .state_dir = state_dir,
        .since = *since ? since : NULL,
        .until = dots[2] ? dots + 2 : NULL,
        .max_windows = 1,
    };
    return history_fetch(&request, error);
}

static bool compare(struct output *output, const char *state_dir, const struct cli_options *options,
                    GError **error)
{
    g_autoptr(Profile) before = read_side(options->arguments[BEFORE], state_dir, options, error);
    if (!before)
        return false;
    g_autoptr(Profile) after = read_side(options->arguments[AFTER], state_dir, options, error);
    if (!after || !profile_check_comparable(before, after, error))
        return false;
    g_autoptr(Comparison) comparison =
        comparison_new(before, after, (const char **)options->arguments, options->threads);
    return output_write_diff(output, comparison, error);
}

static int run_diff(const struct command *command, int argc, char **argv)
{
    g_autofree char *state_dir = NULL;
    const GOptionEntry entries[] = {
        {"state-dir", 0, 0, G_OPTION_ARG_FILENAME, &state_dir,
         "Read history from a copy of profd's state directory", "DIR"},
        G_OPTION_ENTRY_NULL,
    };
    g_auto(CliOptions) options = {0};
    g_autoptr(GError) error = NULL;
    if (!cli_parse(command, entries, argc, argv, &options, &error))
        return cli_fail(error);
    if (options.argument_count != SIDE_COUNT)
        return cli_usage_error("give BEFORE and AFTER, each a file or a range TIME..TIME");
    if (strcmp(options.arguments[BEFORE], "-") == 0 && strcmp(options.arguments[AFTER], "-") == 0)
        return cli_usage_error("only one side can be standard input");

    bool to_stdout = !options.output || strcmp(options.output, "-") == 0;
    if (to_stdout && !options.format)
        options.format = g_strdup("text");
    g_autoptr(Output) output = output_open(options.output, &options, NULL, &error);
    if (!output)
        return cli_fail(error);
    if (!output_format(output)->write_diff)
        return cli_usage_error("a difference can be html, svg, text or folded, but not %s",
                               output_format(output)->name);
    return compare(output, state_dir, &options, &error) ? EXIT_OK : cli_fail(error);
}

const struct command diff_command = {
    .name = "diff",
    .usage = "BEFORE AFTER [OPTION...]",
    .summary = "Compare two files, or two ranges of history",
    .examples = "profctl diff old.json new.json\n"
                "profctl diff old.json new.json -o change.html\n"
                "profctl diff 02:00..02:10 03:05..03:15 --unit nginx\n",
    .flags = CLI_SOCKET | CLI_OUTPUT | CLI_THREADS | CLI_FILTERS | CLI_BINARIES,
    .run = run_diff,
};
