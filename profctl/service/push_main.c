/* profctl-push, which `profctl push` executes. */
#include <signal.h>
#include <sys/signalfd.h>

#include "profctl/commands.h"
#include "profctl/service/push_labels.h"
#include "profctl/service/pusher.h"
#include "proto/protocol.h"

static struct endpoint_options server;
static char **label_texts, *state_file, *max_age;

static const GOptionEntry entries[] = {
    {"label", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &label_texts,
     "Put this label on every profile; may be repeated", "NAME=VALUE"},
    {"credentials", 0, 0, G_OPTION_ARG_FILENAME, &server.credentials_file,
     "Read USER:PASSWORD or a bearer token from FILE", "FILE"},
    {"tenant", 0, 0, G_OPTION_ARG_FILENAME, &server.tenant, "Send ID as X-Scope-OrgID", "ID"},
    {"ca-file", 0, 0, G_OPTION_ARG_FILENAME, &server.ca_file,
     "Trust the certificates in FILE, not the system's", "FILE"},
    {"state-file", 0, 0, G_OPTION_ARG_FILENAME, &state_file, "Remember in FILE how far it has sent",
     "FILE"},
    {"max-age", 0, 0, G_OPTION_ARG_FILENAME, &max_age,
     "The oldest profile that the server accepts (1h)", "DURATION"},
    G_OPTION_ENTRY_NULL};

/* One for each thing that can be sent to each place. */
static char *default_state_file(const struct cli_options *options)
{
    json_auto_t *filter = filter_to_json(&options->filter);
    g_autofree char *selection = json_dumps(filter, JSON_SORT_KEYS);
    g_autofree char *key =
        g_strjoin("\n", options->socket, selection, server.url, server.tenant, NULL);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, key, -1);
    g_autofree char *directory = g_build_filename(g_get_user_state_dir(), "profd", NULL);
    g_mkdir_with_parents(directory, 0700);
    return g_strdup_printf("%s/push-%.16s", directory, hash);
}

static int open_stop_fd(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

static bool push(const struct cli_options *options, GError **error)
{
    json_auto_t *labels = json_object();
    for (char **text = label_texts; text && *text; text++)
        if (!push_label_parse(*text, labels, error))
            return false;
    struct pusher_options pusher = {.cli = options, .labels = labels, .stop_fd = open_stop_fd()};
    if (!duration_parse(max_age ? max_age : "1h", &pusher.max_age_ms, error) ||
        !(pusher.endpoint = endpoint_new(&server, pusher.stop_fd, error)))
        return false;
    if (!state_file)
        state_file = default_state_file(options);
    pusher.state_file = state_file;
    bool pushed = pusher_run(&pusher, error);
    endpoint_free(pusher.endpoint);
    return pushed;
}

int main(int argc, char **argv)
{
    g_auto(CliOptions) options = {0};
    g_autoptr(GError) error = NULL;
    if (!cli_parse(&push_command, entries, argc, argv, &options, &error))
        return cli_fail(error);
    if (options.argument_count != 1 || !*options.arguments[0])
        return cli_usage_error("push needs one URL; for profd-push.service, set PROFD_PUSH_URL in "
                               "/etc/profd/push.conf");
    server.url = options.arguments[0];
    return push(&options, &error) ? EXIT_OK : cli_fail(error);
}
