#include "profctl/cli.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/client.h"
#include "proto/protocol.h"
#include "proto/text.h"

GQuark cli_error_quark(void)
{
    return g_quark_from_static_string("profctl-error");
}

static const char *command_name;

/* Options whose text is checked or converted after parsing. */
struct raw_options {
    char *pid, *kind;
    gboolean help;
};

void cli_options_clear(struct cli_options *options)
{
    g_free(options->socket);
    g_free(options->output);
    g_free(options->format);
    g_free(options->title);
    g_free(options->sysroot);
    g_free(options->debug_dir);
    filter_clear(&options->filter);
}

static void add_text_option(GArray *entries, const char *name, char letter, char **value,
                            const char *argument, const char *description)
{
    GOptionEntry entry = {name, letter, 0, G_OPTION_ARG_FILENAME, value, description, argument};
    g_array_append_val(entries, entry);
}

static void add_flag(GArray *entries, const char *name, char letter, gboolean *value,
                     const char *description)
{
    GOptionEntry entry = {name, letter, 0, G_OPTION_ARG_NONE, value, description, NULL};
    g_array_append_val(entries, entry);
}

static void add_filter_options(GArray *entries, struct filter *filter, struct raw_options *raw)
{
    add_text_option(entries, "pid", 'p', &raw->pid, "PID", "Only this process");
    add_text_option(entries, "comm", 0, &filter->comm, "NAME", "Only processes of this name");
    add_text_option(entries, "unit", 'u', &filter->unit, "UNIT", "Only this systemd unit");
    add_text_option(entries, "cgroup", 0, &filter->cgroup, "PATH",
                    "Only this cgroup and those below it");
    add_text_option(entries, "container", 0, &filter->container, "ID",
                    "Only this container, by name or the start of its ID");
    add_text_option(entries, "pod", 0, &filter->pod, "[NS/]NAME", "Only this Kubernetes pod");
    add_text_option(entries, "kind", 0, &raw->kind, "KIND", "cpu, off-cpu or wall");
}

static void add_shared_options(GArray *entries, enum cli_flags flags, struct cli_options *options,
                               struct raw_options *raw)
{
    if (flags & CLI_BINARIES) {
        add_text_option(entries, "sysroot", 0, &options->sysroot, "DIR",
                        "Name a file's frames with the binaries under this root");
        add_text_option(entries, "debug-dir", 0, &options->debug_dir, "DIR",
                        "Name a file's frames with the debug files in here");
    }
    if (flags & CLI_OUTPUT) {
        add_text_option(entries, "output", 'o', &options->output, "FILE",
                        "Write here: .html, .svg, .folded, .json, .pb.gz or -");
        add_text_option(entries, "format", 0, &options->format, "FORMAT",
                        "html, svg, folded, json, pprof or text");
        add_text_option(entries, "title", 0, &options->title, "TEXT", "The flame graph's title");
    }
    if (flags & CLI_THREADS)
        add_flag(entries, "threads", 0, &options->threads, "Split processes by thread name");
    if (flags & CLI_FILTERS)
        add_filter_options(entries, &options->filter, raw);
    if (flags & CLI_SOCKET)
        add_text_option(entries, "socket", 0, &options->socket, "PATH",
                        "profd's socket; also read from PROFD_SOCKET");
    add_flag(entries, "help", 'h', &raw->help, "Show this help");
}

static void print_help(const struct command *command, const GOptionEntry *entries)
{
    printf("Usage: profctl %s %s\n\n%s.\n\nOptions:\n", command->name, command->usage,
           command->summary);
    for (const GOptionEntry *entry = entries; entry->long_name; entry++) {
        if (entry->flags & G_OPTION_FLAG_HIDDEN)
            continue;
        g_autofree char *form = g_strjoin(" ", entry->long_name, entry->arg_description, NULL);
        if (entry->short_name)
            printf("  -%c, --%-19s %s\n", entry->short_name, form, entry->description);
        else
            printf("      --%-19s %s\n", form, entry->description);
    }
    printf("\nExamples:\n");
    g_auto(GStrv) examples = g_strsplit(command->examples, "\n", -1);
    for (char **line = examples; *line && line[1]; line++)
        printf("%s%s\n", **line ? "  " : "", *line);
}

/* The filter goes through its JSON form, so that it is checked as the socket would check it. */
static bool finish_filter(struct filter *filter, const struct raw_options *raw, GError **error)
{
    json_auto_t *json = filter_to_json(filter);
    if (raw->pid) {
        gint64 pid = 0;
        g_ascii_string_to_signed(raw->pid, 10, 1, INT32_MAX, &pid, NULL);
        json_object_set_new(json, "pid", json_integer(pid));
    }
    if (raw->kind)
        json_object_set_new(json, "kind", json_string_nocheck(raw->kind));
    filter_clear(filter);

    g_autoptr(GError) cause = NULL;
    if (!filter_from_json(json, filter, &cause))
        g_set_error_literal(error, CLI_ERROR, EXIT_USAGE, cause->message);
    return !cause;
}

static void choose_socket(struct cli_options *options)
{
    const char *from_environment = g_getenv("PROFD_SOCKET");
    if (!options->socket && from_environment && *from_environment)
        options->socket = g_strdup(from_environment);
    options->socket_named = options->socket != NULL;
    if (!options->socket)
        options->socket = g_strdup(DEFAULT_SOCKET);
}

/* GLib leaves "--" in place if an argument after it starts with a dash. */
static void take_arguments(struct cli_options *options, int argc, char **argv, int separator_count)
{
    options->arguments = argv + 1;
    options->argument_count = argc - 1;
    for (int i = 1; i < argc && i <= separator_count; i++) {
        if (strcmp(argv[i], "--") == 0) {
            memmove(&argv[i], &argv[i + 1], (argc - i - 1) * sizeof *argv);
            options->argument_count--;
            break;
        }
    }
    options->arguments[options->argument_count] = NULL;
}

bool cli_parse(const struct command *command, const GOptionEntry *entries, int argc, char **argv,
               struct cli_options *options, GError **error)
{
    command_name = command->name;
    struct raw_options raw = {0};
    g_autoptr(GArray) all = g_array_new(true, false, sizeof(GOptionEntry));
    for (const GOptionEntry *entry = entries; entry && entry->long_name; entry++)
        g_array_append_vals(all, entry, 1);
    add_shared_options(all, command->flags, options, &raw);

    bool command_follows = command->flags & CLI_COMMAND_FOLLOWS;
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_help_enabled(context, false);
    g_option_context_set_strict_posix(context, command_follows);
    g_option_context_add_main_entries(context, &g_array_index(all, GOptionEntry, 0), NULL);
    if (!g_option_context_parse(context, &argc, &argv, error))
        return false;
    if (raw.help) {
        print_help(command, &g_array_index(all, GOptionEntry, 0));
        exit(EXIT_OK);
    }

    take_arguments(options, argc, argv, command_follows ? 1 : argc);
    choose_socket(options);
    bool valid = finish_filter(&options->filter, &raw, error);
    g_free(raw.pid);
    g_free(raw.kind);
    return valid;
}

static void print_message(const char *message)
{
    g_auto(GStrv) lines = g_strsplit(message, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_autofree char *printable = text_printable(*line);
        fprintf(stderr, "%s%s\n", line == lines ? "profctl: " : "  ", printable);
    }
}

static enum exit_code exit_code_of(const GError *error)
{
    if (error->domain == CLI_ERROR)
        return (enum exit_code)error->code;
    if (error->domain == G_OPTION_ERROR ||
        g_error_matches(error, PROTOCOL_ERROR, PROTOCOL_ERROR_BAD_REQUEST))
        return EXIT_USAGE;
    if (g_error_matches(error, PROTOCOL_ERROR, PROTOCOL_ERROR_DENIED) ||
        g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_ACCES) ||
        g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_PERM))
        return EXIT_DENIED;
    if (g_error_matches(error, PROTOCOL_ERROR, PROTOCOL_ERROR_NOT_FOUND) ||
        g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_NOENT))
        return EXIT_NOT_FOUND;
    return EXIT_FAILED;
}

int cli_fail(const GError *error)
{
    print_message(error->message);
    enum exit_code code = exit_code_of(error);
    if (code == EXIT_USAGE && command_name)
        fprintf(stderr, "Try 'profctl %s --help'.\n", command_name);
    return code;
}

int cli_usage_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autoptr(GError) error = g_error_new_valist(CLI_ERROR, EXIT_USAGE, format, arguments);
    va_end(arguments);
    return cli_fail(error);
}

void cli_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    print_message(message);
}

bool cli_use_color(FILE *stream)
{
    const char *no_color = g_getenv("NO_COLOR");
    return isatty(fileno(stream)) && !(no_color && *no_color) &&
           g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

struct client *cli_connect(const struct cli_options *options, GError **error)
{
    g_autoptr(GError) cause = NULL;
    struct client *client = client_connect(options->socket, &cause);
    if (client)
        return client;
    if (exit_code_of(cause) == EXIT_DENIED)
        g_set_error(error, CLI_ERROR, EXIT_DENIED,
                    "%s\nUse sudo, or join the group: sudo usermod -aG profd $USER",
                    cause->message);
    else
        g_set_error(error, CLI_ERROR, EXIT_NO_DAEMON, "%s\n%s", cause->message,
                    options->socket_named ? "Is profd running with that --socket?"
                                          : "Start it with: sudo systemctl enable --now profd");
    return NULL;
}
