#include "profctl/commands.h"

#include <inttypes.h>

#include "profctl/capture/capture.h"
#include "profctl/gathering.h"
#include "profctl/input.h"
#include "profctl/output.h"
#include "profctl/service/history.h"
#include "proto/profile_totals.h"
#include "proto/protocol.h"

#define TIMELINE_WINDOWS 60
#define MIN_INTERVAL_MS 1000
#define MAX_INTERVAL_MS 10000

typedef struct {
    char *duration, *since, *until, *state_dir;
    int64_t duration_ms;
} Source;

static void source_clear(Source *source)
{
    g_free(source->duration);
    g_free(source->since);
    g_free(source->until);
    g_free(source->state_dir);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Source, source_clear)

static bool is_history(const Source *source)
{
    return source->since || source->until || source->state_dir;
}

static bool check_source(Source *source, const struct cli_options *options, GError **error)
{
    int sources = (source->duration != NULL) + is_history(source) + (options->argument_count > 0);
    if (sources > 1) {
        g_set_error(error, CLI_ERROR, EXIT_USAGE, "choose one source: -d, --since, or files");
        return false;
    }
    if ((options->sysroot || options->debug_dir) && options->argument_count == 0) {
        g_set_error(error, CLI_ERROR, EXIT_USAGE,
                    "--sysroot and --debug-dir work on files; save one with -o FILE.json");
        return false;
    }
    return !source->duration || duration_parse(source->duration, &source->duration_ms, error);
}

/* With no duration, reads until a signal. */
static struct profile *read_live(const struct cli_options *options, int64_t duration_ms,
                                 GError **error)
{
    g_autoptr(Link) link = g_new0(struct link, 1);
    link->client = cli_connect(options, error);
    if (!link->client)
        return NULL;

    /* Tasks are filtered here, so that a filter that matches nothing can say what there was. */
    struct filter kind = {.has_kind = options->filter.has_kind, .kind = options->filter.kind};
    json_int_t interval_ms =
        CLAMP(duration_ms / TIMELINE_WINDOWS, MIN_INTERVAL_MS, MAX_INTERVAL_MS);
    json_auto_t *request = json_pack("{s:s, s:b, s:o, s:I}", "op", "subscribe", "detail", true,
                                     "filter", filter_to_json(&kind), "interval_ms", interval_ms);
    if (duration_ms)
        json_object_set_new(request, "duration_ms", json_integer(duration_ms));
    else
        cli_note("reading from profd until Ctrl-C; -d sets a duration");

    g_auto(Gathering) gathering;
    gathering_init(&gathering, &options->filter);
    struct profile *all = capture_run(&(struct capture){.link = link}, request, error);
    return all && gathering_add(&gathering, all, error) ? gathering_finish(&gathering, error)
                                                        : NULL;
}

static struct profile *read_source(const Source *source, const struct cli_options *options,
                                   const struct format *format, GError **error)
{
    if (options->argument_count > 0)
        return input_read(options->arguments, options, error);
    if (!is_history(source))
        return read_live(options, source->duration_ms, error);
    struct history_request request = {
        .options = options,
        .state_dir = source->state_dir,
        .since = source->since,
        .until = source->until,
        .max_windows = format->keeps_windows ? TIMELINE_WINDOWS : 1,
    };
    return history_fetch(&request, error);
}

/* Not every format has a place to say these. */
static void note_shortcomings(const struct profile *profile)
{
    struct profile_summary summary = profile_summarize(profile);
    if (summary.total == 0)
        cli_note("the profile has no samples");
    if (summary.lost)
        cli_note("%" PRIu64 " samples were lost", summary.lost);
    for (uint32_t i = 0; summary.period_ns && i < profile_sizes(profile).windows; i++) {
        if (!profile_get_window(profile, i)->period_ns) {
            cli_note("folded stacks carry no rate, so theirs is taken to be that of the others");
            break;
        }
    }
}

static int run_export(const struct command *command, int argc, char **argv)
{
    g_auto(Source) source = {0};
    const GOptionEntry entries[] = {
        {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &source.duration,
         "Read the running profd for this long: 500ms, 30s, 5m", "TIME"},
        {"since", 0, 0, G_OPTION_ARG_FILENAME, &source.since,
         "Read history from this time: 10m, 03:05, yesterday", "TIME"},
        {"until", 0, 0, G_OPTION_ARG_FILENAME, &source.until, "Read history up to this time",
         "TIME"},
        {"state-dir", 0, 0, G_OPTION_ARG_FILENAME, &source.state_dir,
         "Read history from a copy of profd's state directory", "DIR"},
        G_OPTION_ENTRY_NULL,
    };
    g_auto(CliOptions) options = {0};
    g_autoptr(GError) error = NULL;
    if (!cli_parse(command, entries, argc, argv, &options, &error) ||
        !check_source(&source, &options, &error))
        return cli_fail(error);
    g_autoptr(Output) output = output_open(options.output, &options, NULL, &error);
    if (!output)
        return cli_fail(error);

    g_autoptr(Profile) profile = read_source(&source, &options, output_format(output), &error);
    if (!profile || !output_write(output, profile, &error))
        return cli_fail(error);
    note_shortcomings(profile);
    return EXIT_OK;
}

const struct command export_command = {
    .name = "export",
    .usage = "[-d TIME | --since TIME | FILE...] [OPTION...]",
    .summary = "Write a flame graph or a profile from profd, its history or files",
    .examples = "profctl export -d 30s -o cpu.html\n"
                "profctl export --since 03:05 --until 03:15 --unit nginx -o nginx.html\n"
                "profctl export web1.json web2.json -o fleet.svg\n"
                "profctl export perf.data -o perf.pb.gz\n"
                "grep malloc all.folded | profctl export - -o malloc.html\n",
    .flags = CLI_SOCKET | CLI_OUTPUT | CLI_THREADS | CLI_FILTERS | CLI_BINARIES,
    .run = run_export,
};
