#include <fcntl.h>
#include <glib-unix.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "collectors/descriptor.h"
#include "collectors/privileged.h"
#include "daemon/listener.h"
#include "daemon/privileges.h"
#include "daemon/server.h"
#include "daemon/service/log.h"
#include "daemon/service/state_dir.h"

static int fail(const GError *error)
{
    g_warning("%s", error->message);
    return error->domain == G_OPTION_ERROR ? 2 : 1;
}

/* Every mapped file is held open, and an attach may take two events for each thread and CPU. */
static void set_limits(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    static const int resources[] = {RLIMIT_NOFILE, RLIMIT_MEMLOCK};
    for (size_t i = 0; i < G_N_ELEMENTS(resources); i++) {
        struct rlimit limit;
        getrlimit(resources[i], &limit);
        limit.rlim_cur = limit.rlim_max;
        setrlimit(resources[i], &limit);
    }
}

static gboolean on_stop_signal(void *server)
{
    server_stop(server);
    return G_SOURCE_CONTINUE;
}

static gboolean on_reload_signal(void *server)
{
    server_reload(server);
    return G_SOURCE_CONTINUE;
}

static bool helper_died;

static gboolean on_helper_death(int fd G_GNUC_UNUSED, GIOCondition ready G_GNUC_UNUSED,
                                void *server)
{
    helper_died = true;
    server_stop(server);
    return G_SOURCE_REMOVE;
}

static bool serve(struct config *config, struct pipeline *pipeline,
                  const struct server_resources *resources, GError **error)
{
    struct server *server = server_new(config, pipeline, resources, error);
    if (!server)
        return false;
    g_unix_signal_add(SIGTERM, on_stop_signal, server);
    g_unix_signal_add(SIGINT, on_stop_signal, server);
    g_unix_fd_add(privileged_watch_fd(), G_IO_HUP, on_helper_death, server);
    if (config->private_fd >= 0) {
        fcntl(config->private_fd, F_SETFD, FD_CLOEXEC);
        server_add_client(server, config->private_fd);
    } else {
        g_unix_signal_add(SIGHUP, on_reload_signal, server);
        sd_notify(false, "READY=1");
    }
    g_main_loop_run(server->loop);
    server_free(server);

    if (helper_died)
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_PIPE, "the privileged helper has died");
    return !helper_died;
}

static bool run(struct config *config, GError **error)
{
    auto_close int listener = config->private_fd < 0 ? listener_open(config, error) : -1;
    if (*error)
        return false;
    g_autoptr(GError) history_error = NULL;
    struct history *history = state_dir_open_history(config, &history_error);
    if (config->history && !history)
        g_warning("history is not being stored: %s", history_error->message);
    state_dir_start_quarantine(config);
    umask(0027);

    bool served = privileges_drop(config->user, config->debuginfod_urls != NULL, error);
    if (served) {
        struct pipeline *pipeline = pipeline_new(config);
        served = serve(config, pipeline,
                       &(struct server_resources){listener, history, history_error}, error);
        pipeline_free(pipeline);
    }
    history_free(history);
    return served;
}

int main(int argc, char **argv)
{
    if (argc > 1 && g_str_equal(argv[1], DEBUG_READER_ARGUMENT))
        return debug_reader_main(argc, argv);

    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = config_load(argv, &error);
    log_init(config && config->private_fd >= 0);
    if (!config)
        return fail(error);
    if (config->check)
        return 0;

    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    set_limits();
    /* An arena for each thread grows a page at a time, and keeps what a past attach has freed. */
    mallopt(M_ARENA_MAX, 1);
    int result = privileged_start();
    if (result < 0)
        g_set_error(&error, G_FILE_ERROR, g_file_error_from_errno(-result),
                    "cannot start the helper: %s", g_strerror(-result));
    bool succeeded = result == 0 && run(config, &error);
    privileged_stop();
    return succeeded ? 0 : fail(error);
}
