/* Pushing is a program of its own, since loading libcurl takes longer than most commands do. */
#include <errno.h>
#include <unistd.h>

#include "profctl/commands.h"

static int run_push(G_GNUC_UNUSED const struct command *command, G_GNUC_UNUSED int argc,
                    char **argv)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *program = g_strconcat(self ? self : BINDIR "/profctl", "-push", NULL);
    execv(program, argv);
    cli_note("cannot run %s: %s", program, g_strerror(errno));
    return EXIT_FAILED;
}

const struct command push_command = {
    .name = "push",
    .usage = "URL [OPTION...]",
    .summary = "Send the continuous profile to Grafana Pyroscope",
    .examples = "profctl push http://localhost:4040\n"
                "profctl push https://pyroscope.example.com --credentials token --label env=prod\n",
    .flags = CLI_SOCKET | CLI_FILTERS,
    .run = run_push,
};
