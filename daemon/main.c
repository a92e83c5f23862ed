#include <fcntl.h>
#include <glib-unix.h>
#include <signal.h>
#include <sys/resource.h>

#include "collectors/descriptor.h"
#include "collectors/privileged.h"
#include "daemon/listener.h"
#include "daemon/privileges.h"
#include "daemon/server.h"

static int fail(const GError *error)
{
    g_printerr("profd: %s\n", error->message);
    return error->domain == G_OPTION_ERROR ? 2 : 1;
}

/* Every mapped file is held open, and an attach may take two events for each thread and CPU. */
static void raise_limits(void)
{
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

static bool helper_died;

static gboolean on_helper_death(int fd G_GNUC_UNUSED, GIOCondition ready G_GNUC_UNUSED,
                                void *server)
{
    helper_died = true;
    server_stop(server);
    return G_SOURCE_REMOVE;
}

static bool serve(const struct config *config, struct pipeline *pipeline, int listener,
                  GError **error)
{
    struct server *server = server_new(config, pipeline, listener, error);
    if (!server)
        return false;
    if (config->private_fd >= 0) {
        fcntl(config->private_fd, F_SETFD, FD_CLOEXEC);
        server_add_client(server, config->private_fd);
    }
    g_unix_signal_add(SIGTERM, on_stop_signal, server);
    g_unix_signal_add(SIGINT, on_stop_signal, server);
    g_unix_fd_add(privileged_watch_fd(), G_IO_HUP, on_helper_death, server);
    g_main_loop_run(server->loop);
    server_free(server);

    if (helper_died)
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_PIPE, "the privileged helper has died");
    return !helper_died;
}

static bool run(const struct config *config, GError **error)
{
    auto_close int listener = config->private_fd < 0 ? listener_open(config, error) : -1;
    if (*error || !privileges_drop(config->user, error))
        return false;
    struct pipeline *pipeline = pipeline_new(config);
    bool served = serve(config, pipeline, descriptor_steal(&listener), error);
    pipeline_free(pipeline);
    return served;
}

int main(int argc, char **argv)
{
    if (argc > 1 && g_str_equal(argv[1], DEBUG_READER_ARGUMENT))
        return debug_reader_main(argc, argv);

    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = config_load(argv, &error);
    if (!config)
        return fail(error);
    if (config->check)
        return 0;

    signal(SIGPIPE, SIG_IGN);
    raise_limits();
    int result = privileged_start();
    if (result < 0)
        g_set_error(&error, G_FILE_ERROR, g_file_error_from_errno(-result),
                    "cannot start the helper: %s", g_strerror(-result));
    bool succeeded = result == 0 && run(config, &error);
    privileged_stop();
    return succeeded ? 0 : fail(error);
}
