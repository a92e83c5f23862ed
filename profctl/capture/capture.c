#include "profctl/capture/capture.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "profctl/describe.h"
#include "proto/profile_json.h"
#include "proto/protocol.h"

/* Enough for a timeline; beyond it neighbours are joined, so that memory stays level. */
#define MAX_WINDOWS 256
#define ERASE_LINE "\r\033[K"

struct session {
    const struct capture *capture;
    struct profile *profile; /* NULL until the first window */
    int signals;
    int64_t start_us;
    int64_t missed_windows;
    bool stopping, done, daemon_gone;
};

static sigset_t ending_signals(void)
{
    sigset_t signals;
    struct sigaction hang_up;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGQUIT);
    sigaddset(&signals, SIGTERM);
    /* Under nohup, carry on. */
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    return signals;
}

/* The terminal sends these to the command too, and the command decides what they mean. */
static bool is_key_press(int number, int code)
{
    return code == SI_KERNEL && number != SIGHUP;
}

int capture_wait_for_child(struct child *child)
{
    sigset_t signals = ending_signals();
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    for (;;) {
        siginfo_t news = {0};
        if (waitid(P_PID, child->pid, &news, WEXITED | WNOHANG | WNOWAIT) < 0 || news.si_pid != 0)
            return child_wait(child);
        int number = sigwaitinfo(&signals, &news);
        if (number > 0 && number != SIGCHLD && !is_key_press(number, news.si_code))
            kill(child->pid, number);
    }
}

static void handle_signal(struct session *session)
{
    const struct child *child = session->capture->child;
    struct signalfd_siginfo signal;
    if (read(session->signals, &signal, sizeof signal) != sizeof signal)
        return;

    bool key_press = is_key_press((int)signal.ssi_signo, signal.ssi_code);
    if (child && key_press)
        return;
    if (child)
        kill(child->pid, (int)signal.ssi_signo);

    /* A second Ctrl-C gives up on a daemon that does not answer. */
    if (session->stopping && key_press)
        session->daemon_gone = session->done = true;
    if (!session->stopping)
        client_send(session->capture->link->client, json_pack("{ss}", "op", "stop"), NULL);
    session->stopping = true;
}

static double number_in(const json_t *reply, const char *field)
{
    return json_number_value(json_object_get(reply, field));
}

static void show_progress(const struct session *session, const json_t *reply)
{
    double with_stack = number_in(reply, "samples") - number_in(reply, "kernel_only");
    double whole = with_stack > 0 ? 100 * (1 - number_in(reply, "incomplete") / with_stack) : 100;
    g_autofree char *samples = describe_number(number_in(reply, "samples"));
    g_autofree char *lost = describe_number(number_in(reply, "lost"));
    fprintf(stderr, ERASE_LINE "%.1f s, %s samples, %.1f%% whole, %s lost. Ctrl-C to finish.",
            (double)(g_get_monotonic_time() - session->start_us) / G_USEC_PER_SEC, samples, whole,
            lost);
}

static bool add_window(struct session *session, const json_t *reply, GError **error)
{
    if (!session->profile)
        return (session->profile = profile_from_json(reply, error)) != NULL;
    if (!profile_merge_json(session->profile, reply, NULL, error))
        return false;
    profile_limit_windows(session->profile, MAX_WINDOWS);
    return true;
}

static bool handle_reply(struct session *session, const json_t *reply, GError **error)
{
    const char *type = protocol_type(reply);
    if (g_str_equal(type, "window"))
        return add_window(session, reply, error);
    if (g_str_equal(type, "progress")) {
        show_progress(session, reply);
    } else if (g_str_equal(type, "missed")) {
        session->missed_windows += (int64_t)number_in(reply, "windows");
    } else if (g_str_equal(type, "done")) {
        session->done = true;
    }
    return true;
}

static bool gather(struct session *session, GError **error)
{
    struct client *client = session->capture->link->client;
    while (!session->done) {
        struct pollfd sources[] = {{.fd = session->signals, .events = POLLIN},
                                   {.fd = client_fd(client), .events = POLLIN}};
        poll(sources, G_N_ELEMENTS(sources), client_has_reply(client) ? 0 : -1);
        if (sources[0].revents)
            handle_signal(session);
        if (!sources[1].revents && !client_has_reply(client))
            continue;

        json_auto_t *reply = client_receive(client, error);
        if (!reply)
            session->daemon_gone = session->done = true;
        if (*error || (reply && !handle_reply(session, reply, error)))
            return false;
    }
    return true;
}

static bool start(const struct capture *capture, json_t *request, GError **error)
{
    if (capture->live_line)
        json_object_set_new(request, "progress", json_true());
    if (capture->child) {
        json_object_set_new(request, "pid", json_integer(capture->child->pid));
        json_object_set_new(request, "on_exec", json_true());
        request_set_text(request, "name", capture->child->name);
    }
    if (!client_send(capture->link->client, json_incref(request), error))
        return false;
    if (!g_str_equal(json_string_value(json_object_get(request, "op")), "attach"))
        return true;
    json_auto_t *attached = link_receive(capture->link, error);
    return attached != NULL;
}

struct profile *capture_run(const struct capture *capture, json_t *request, GError **error)
{
    if (!start(capture, request, error))
        return NULL;
    sigset_t signals = ending_signals();
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (capture->child && !child_release(capture->child, error))
        return NULL;

    struct session session = {.capture = capture,
                              .signals = signalfd(-1, &signals, SFD_CLOEXEC),
                              .start_us = g_get_monotonic_time()};
    g_autoptr(GError) failure = NULL;
    gather(&session, &failure);
    close(session.signals);

    if (capture->live_line)
        fputs(ERASE_LINE, stderr);
    if (!session.profile) {
        if (!failure)
            g_set_error(&failure, CLI_ERROR, EXIT_NO_DAEMON, "profd has gone, and sent nothing");
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    if (failure)
        cli_note("%s", failure->message);
    if (session.daemon_gone || failure)
        cli_note("profd did not finish, so the last seconds of the profile are missing");
    if (session.missed_windows > 0)
        cli_note("%" G_GINT64_FORMAT " windows are missing, as profctl did not read them in time",
                 session.missed_windows);
    return session.profile;
}
