/* What all commands share: options, help, errors and exit codes. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

#include "proto/filter.h"

enum exit_code {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_NO_DAEMON = 3,
    EXIT_DENIED = 4,
    EXIT_NOT_FOUND = 5, /* no such file or process, or no samples that match */
};

/* Errors whose code is the exit code. */
#define CLI_ERROR cli_error_quark()
GQuark cli_error_quark(void);

enum cli_flags {
    CLI_SOCKET = 1 << 0,          /* --socket */
    CLI_OUTPUT = 1 << 1,          /* --output, --format, --title */
    CLI_THREADS = 1 << 2,         /* --threads */
    CLI_FILTERS = 1 << 3,         /* --pid, --comm, --unit, --cgroup, --container, --pod, --kind */
    CLI_COMMAND_FOLLOWS = 1 << 4, /* options end at the first argument that is not one */
    CLI_BINARIES = 1 << 5,        /* --sysroot, --debug-dir */
};

struct command {
    const char *name;
    const char *usage;    /* what follows the name */
    const char *summary;  /* one line, with no full stop */
    const char *examples; /* lines, each ending in a newline */
    enum cli_flags flags;
    /* `argv[0]` is the command's name. Returns the exit code. */
    int (*run)(const struct command *command, int argc, char **argv);
};

typedef struct cli_options {
    char *socket;      /* --socket, else PROFD_SOCKET, else the default */
    bool socket_named; /* it is not the default, so nothing else may stand in for it */
    char *output, *format, *title;
    char *sysroot, *debug_dir;
    gboolean threads;
    struct filter filter;
    char **arguments; /* what is not an option; ends with NULL */
    int argument_count;
} CliOptions;

void cli_options_clear(struct cli_options *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CliOptions, cli_options_clear)

/*
 * Reads the shared options that the command's flags name, and its own `entries`, which may be
 * NULL. Those should take text as G_OPTION_ARG_FILENAME, which does not depend on the locale.
 * Exits after --help. `options` must be zeroed.
 */
bool cli_parse(const struct command *command, const GOptionEntry *entries, int argc, char **argv,
               struct cli_options *options, GError **error);

/* These print one message on standard error, safely whatever names it holds. */

/* Returns the exit code that goes with `error`. */
int cli_fail(const GError *error);
/* Returns EXIT_USAGE. */
int cli_usage_error(const char *format, ...) G_GNUC_PRINTF(1, 2);
void cli_note(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Whether `stream` is a terminal, and NO_COLOR and TERM allow colour. */
bool cli_use_color(FILE *stream);

/* Connects to the options' socket. Fails with EXIT_NO_DAEMON or EXIT_DENIED, and says what to do.
 */
struct client *cli_connect(const struct cli_options *options, GError **error);
