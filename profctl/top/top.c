#include "profctl/commands.h"

#include <poll.h>
#include <unistd.h>

#include "profctl/capture/capture.h"
#include "profctl/top/screen.h"
#include "proto/profile_json.h"
#include "proto/profile_merge.h"
#include "proto/protocol.h"

#define INTERVAL_MS 1000
/* How many of the latest windows are shown: enough that the rows hold still. */
#define RECENT_WINDOWS 5

struct top {
    struct link *link;
    const struct filter *filter;
    struct screen *screen;
    GPtrArray *recent;
    bool ended;
};

/* A service is sampling already. A single process gets a higher rate from an attach. */
static json_t *make_request(const struct link *link, const struct filter *filter)
{
    json_t *request = json_pack("{s:b, s:i}", "detail", true, "interval_ms", INTERVAL_MS);
    if (!filter->pid && !link->private_pid) {
        request_set_text(request, "op", "subscribe");
        json_object_set_new(request, "filter", filter_to_json(filter));
        return request;
    }
    request_set_text(request, "op", "attach");
    request_set_text(request, "kind", profile_kind_name(filter->kind));
    if (filter->pid)
        json_object_set_new(request, "pid", json_integer(filter->pid));
    else
        json_object_set_new(request, "machine", json_true());
    return request;
}

static bool show_window(struct top *top, const json_t *reply, GError **error)
{
    struct profile *window = profile_from_json(reply, error);
    if (!window)
        return false;
    g_ptr_array_add(top->recent, window);
    if (top->recent->len > RECENT_WINDOWS)
        g_ptr_array_remove_index(top->recent, 0);

    /* An attach covers the process's children too. */
    struct filter filter = *top->filter;
    filter.pid = 0;
    g_autoptr(Profile) merged = profile_new();
    for (guint i = 0; i < top->recent->len; i++)
        if (!profile_merge(merged, top->recent->pdata[i], &filter, error))
            return false;
    screen_show(top->screen, g_steal_pointer(&merged));
    return true;
}

static bool take_reply(struct top *top, GError **error)
{
    json_auto_t *reply = client_receive(top->link->client, error);
    if (*error)
        return false;
    if (g_str_equal(protocol_type(reply), "window"))
        return show_window(top, reply, error);
    if (!reply || g_str_equal(protocol_type(reply), "done")) {
        bool exited = g_strcmp0(json_string_value(json_object_get(reply, "reason")), "exited") == 0;
        screen_show_end(top->screen, exited ? "The process has exited." : "profd has stopped.");
        top->ended = true;
    }
    return true;
}

static bool watch(struct top *top, GError **error)
{
    struct client *client = top->link->client;
    for (;;) {
        struct pollfd sources[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                                   {.fd = top->ended ? -1 : client_fd(client), .events = POLLIN}};
        bool has_reply = !top->ended && client_has_reply(client);
        /* A change of size interrupts this, and then arrives as a key. */
        poll(sources, G_N_ELEMENTS(sources), has_reply ? 0 : -1);
        if ((sources[0].revents & (POLLHUP | POLLERR)) || !screen_read_keys(top->screen))
            return true;
        if ((has_reply || sources[1].revents) && !take_reply(top, error))
            return false;
    }
}

static bool show_top(const struct cli_options *options, GError **error)
{
    g_autoptr(Link) link = link_open(options, error);
    if (!link || !client_send(link->client, make_request(link, &options->filter), error))
        return false;
    g_autoptr(Screen) screen = screen_new(error);
    g_autoptr(GPtrArray) recent = g_ptr_array_new_with_free_func((GDestroyNotify)profile_free);
    return screen && watch(&(struct top){link, &options->filter, screen, recent, false}, error);
}

static int run_top(const struct command *command, int argc, char **argv)
{
    g_auto(CliOptions) options = {0};
    g_autoptr(GError) error = NULL;
    if (!cli_parse(command, NULL, argc, argv, &options, &error))
        return cli_fail(error);
    if (options.argument_count + (options.filter.pid != 0) > 1)
        return cli_usage_error("top takes at most one PID");
    if (options.argument_count > 0) {
        json_auto_t *target = json_object();
        if (!capture_request_set_pid(target, options.arguments[0], &error))
            return cli_fail(error);
        options.filter.pid = json_integer_value(json_object_get(target, "pid"));
    }
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return cli_usage_error("top needs a terminal; try: profctl export -d 5s --format text");
    return show_top(&options, &error) ? EXIT_OK : cli_fail(error);
}

const struct command top_command = {
    .name = "top",
    .usage = "[PID] [OPTION...]",
    .summary = "Show the hottest functions, live",
    .examples = "profctl top\n"
                "profctl top --unit nginx\n"
                "profctl top 1234 --kind off-cpu\n",
    .flags = CLI_SOCKET | CLI_FILTERS,
    .run = run_top,
};
