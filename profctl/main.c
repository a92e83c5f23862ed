#include <string.h>

#include "profctl/commands.h"

#define MAX_COMMAND_LENGTH 16

/* In the order of --help. */
static const struct command *const commands[] = {
    &record_command, &attach_command, &export_command,  &diff_command, &top_command,
    &status_command, &doctor_command, &explain_command, &push_command,
};

static void print_usage(FILE *stream)
{
    fputs(
        "Usage: profctl COMMAND [OPTION...]\n\nProfiles Linux programs with profd.\n\nCommands:\n",
        stream);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(stream, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nExamples:\n"
          "  profctl record -o make.html -- make\n"
          "  profctl attach 1234 -d 30s\n"
          "  profctl export --since 03:05 --until 03:15 --unit nginx -o nginx.html\n"
          "\n'profctl COMMAND --help' shows a command's options, and --version the version.\n",
          stream);
}

/* The number of insertions, deletions, changes and swaps that turn `a` into `b`. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, MAX_COMMAND_LENGTH), columns = strnlen(b, MAX_COMMAND_LENGTH);
    size_t cost[MAX_COMMAND_LENGTH + 1][MAX_COMMAND_LENGTH + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            cost[i][j] = i + j;
            if (i == 0 || j == 0)
                continue;
            size_t changed = cost[i - 1][j - 1] + (g_ascii_tolower(a[i - 1]) != b[j - 1]);
            cost[i][j] = MIN(changed, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

static int reject_command(const char *typed)
{
    const char *nearest = NULL;
    size_t least = 3;
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        const char *name = commands[i]->name;
        size_t distance = *typed && g_str_has_prefix(name, typed) ? 0 : edit_distance(typed, name);
        if (distance < least) {
            least = distance;
            nearest = name;
        }
    }
    if (typed[0] == '-')
        return cli_usage_error("options go after the command: profctl COMMAND %s", typed);
    if (nearest)
        return cli_usage_error("'%s' is not a command. Did you mean '%s'?", typed, nearest);
    return cli_usage_error("'%s' is not a command; 'profctl --help' lists them", typed);
}

static int run(int argc, char **argv)
{
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (strcmp(argv[0], commands[i]->name) == 0)
            return commands[i]->run(commands[i], argc, argv);
    return reject_command(argv[0]);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    if (g_strv_contains((const char *[]){"--version", "-V", "version", NULL}, argv[1])) {
        puts("profctl " PACKAGE_VERSION);
        return EXIT_OK;
    }
    if (!g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, argv[1]))
        return run(argc - 1, argv + 1);
    if (argc > 2)
        return run(2, (char *[]){argv[2], (char[]){"--help"}, NULL});
    print_usage(stdout);
    return EXIT_OK;
}
