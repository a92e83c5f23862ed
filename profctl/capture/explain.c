#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "profctl/capture/breaks.h"
#include "profctl/capture/capture.h"
#include "profctl/capture/replay.h"
#include "profctl/commands.h"

typedef struct explain {
    struct cli_options shared;
    struct capture_options sampling;
    char *sysroot, *debug_dir, *function;
    gboolean steps;

    struct child child;
    struct link *link;
    json_t *explaining; /* the daemon's reply, with the remedies */
} Explain;

static void explain_clear(struct explain *explain)
{
    g_clear_pointer(&explain->link, link_close);
    child_clear(&explain->child);
    cli_options_clear(&explain->shared);
    capture_options_clear(&explain->sampling);
    g_free(explain->sysroot);
    g_free(explain->debug_dir);
    g_free(explain->function);
    json_decref(explain->explaining);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Explain, explain_clear)

static json_t *ask(struct link *link, json_t *request, GError **error)
{
    return client_send(link->client, request, error) ? link_receive(link, error) : NULL;
}

/* Takes `link`, which is NULL if it could not be opened. */
static bool start_witness(struct explain *explain, struct link *link, GError **error)
{
    explain->link = link;
    explain->explaining = link ? ask(link, json_pack("{ss}", "op", "explain"), error) : NULL;
    return explain->explaining != NULL;
}

/* Returns a descriptor, or -1 if this is no recording. */
static int open_recording(const char *path)
{
    int fd = g_str_equal(path, "-")                      ? dup(STDIN_FILENO)
             : g_file_test(path, G_FILE_TEST_IS_REGULAR) ? open(path, O_RDONLY | O_CLOEXEC)
                                                         : -1;
    char magic[REPLAY_MAGIC_SIZE];
    if (read(fd, magic, sizeof magic) == sizeof magic &&
        memcmp(magic, REPLAY_MAGIC, sizeof magic) == 0)
        return fd;
    close(fd);
    return -1;
}

static struct profile *sample_live(struct explain *explain, GError **error)
{
    char **arguments = explain->shared.arguments;
    bool is_pid = !arguments[1] && arguments[0][strspn(arguments[0], "0123456789")] == '\0';
    g_autoptr(Invoker) invoker = explain->sampling.as_root ? NULL : invoker_find();
    json_auto_t *request = capture_request_new(&explain->sampling, error);
    if (!request || !(is_pid ? capture_request_set_pid(request, arguments[0], error)
                             : child_prepare(&explain->child, arguments, invoker, error)))
        return NULL;
    if (!start_witness(explain, link_open_private(NULL, error), error))
        return NULL;
    struct capture capture = {.link = explain->link,
                              .child = is_pid ? NULL : &explain->child,
                              .live_line = is_pid && isatty(STDERR_FILENO)};
    return capture_run(&capture, request, error);
}

static struct profile *gather(struct explain *explain, GError **error)
{
    int fd =
        explain->shared.argument_count == 1 ? open_recording(explain->shared.arguments[0]) : -1;
    if (fd < 0)
        return sample_live(explain, error);
    struct link *link = replay_open(fd, explain->sysroot, explain->debug_dir, error);
    close(fd);
    return start_witness(explain, link, error) ? replay_receive(link, error) : NULL;
}

static bool show_steps(const struct explain *explain, const GArray *breaks, GError **error)
{
    struct stack_break chosen = {0};
    for (unsigned i = 0; i < breaks->len && !chosen.reason; i++) {
        const struct stack_break *row = &g_array_index(breaks, struct stack_break, i);
        if (!explain->function || g_strcmp0(row->function, explain->function) == 0)
            chosen = *row;
    }
    if (explain->function && !chosen.reason) {
        g_set_error(error, CLI_ERROR, EXIT_NOT_FOUND, "no stack breaks in %s", explain->function);
        return false;
    }
    json_auto_t *reply = ask(explain->link,
                             json_pack("{ss ss* ss*}", "op", "steps", "reason", chosen.reason,
                                       "function", chosen.function),
                             error);
    if (reply)
        breaks_write_steps(stdout, json_object_get(reply, "steps"), chosen.reason);
    return reply != NULL;
}

static int run_explain(const struct command *command, int argc, char **argv)
{
    g_auto(Explain) explain = {0};
    const GOptionEntry entries[] = {
        {"steps", 0, 0, G_OPTION_ARG_NONE, &explain.steps,
         "Show one sample of the commonest break, step by step", NULL},
        {"steps-in", 0, 0, G_OPTION_ARG_FILENAME, &explain.function,
         "Show one that breaks in this function", "FUNCTION"},
        {"sysroot", 0, 0, G_OPTION_ARG_FILENAME, &explain.sysroot,
         "Where the files of the recorded system are", "DIR"},
        {"debug-dir", 0, 0, G_OPTION_ARG_FILENAME, &explain.debug_dir,
         "Where a recording's debug files are", "DIR"},
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GError) error = NULL;
    if (!capture_parse(command, entries, argc, argv, &explain.shared, &explain.sampling, &error))
        return cli_fail(error);
    if (explain.shared.argument_count == 0)
        return cli_usage_error("explain takes a PID, a perf.data file, or a command after --");

    g_autoptr(Profile) profile = gather(&explain, &error);
    if (!profile)
        return cli_fail(error);
    g_autoptr(GArray) breaks = breaks_find(profile);
    breaks_write(stdout, profile, breaks, json_object_get(explain.explaining, "remedies"));
    bool shown = !(explain.steps || explain.function) || show_steps(&explain, breaks, &error);
    fflush(stdout);
    if (explain.child.pid > 0)
        capture_wait_for_child(&explain.child);
    return shown ? EXIT_OK : cli_fail(error);
}

const struct command explain_command = {
    .name = "explain",
    .usage = "[OPTION...] PID | FILE | -- COMMAND [ARG...]",
    .summary = "Say where and why stacks are incomplete, and what would mend them",
    .examples = "profctl explain 1234 -d 10s\n"
                "profctl explain --steps -- ./server --once\n"
                "profctl explain perf.data --sysroot /mnt/board\n",
    .run = run_explain,
};
