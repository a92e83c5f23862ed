#include "profctl/service/pusher.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>

#include "profctl/service/push_series.h"
#include "profctl/service/times.h"
#include "proto/client.h"
#include "proto/profile_json.h"
#include "proto/protocol.h"

#define FIRST_WAIT_MS 500
#define LONGEST_WAIT_MS 60000
#define LANES 2

/* The stream of one kind of profile. */
struct lane {
    enum profile_kind kind;
    struct client *client;
    int64_t connect_at_ms, wait_ms; /* on the monotonic clock */
    uint64_t seq;                   /* of the last window dealt with, or 0 */
    int64_t end_ms;
};

struct pusher {
    const struct pusher_options *options;
    struct lane lanes[LANES];
    size_t lane_count;
    GKeyFile *state;
    bool state_failed;
};

enum outcome {
    SENT,
    SKIPPED,
    REJECTED,
    STOPPED
};

static const char *const outcome_keys[] = {"sent", "skipped", "rejected"};

static int64_t now_ms(void)
{
    return g_get_real_time() / 1000;
}

static uint64_t total(const struct pusher *pusher, enum outcome outcome)
{
    return g_key_file_get_uint64(pusher->state, "windows", outcome_keys[outcome], NULL);
}

static void count(struct pusher *pusher, enum outcome outcome, uint64_t windows)
{
    g_key_file_set_uint64(pusher->state, "windows", outcome_keys[outcome],
                          total(pusher, outcome) + windows);
}

static bool save_state(struct pusher *pusher, GError **error)
{
    for (const struct lane *lane = pusher->lanes; lane < pusher->lanes + pusher->lane_count;
         lane++) {
        g_key_file_set_uint64(pusher->state, profile_kind_name(lane->kind), "seq", lane->seq);
        g_key_file_set_int64(pusher->state, profile_kind_name(lane->kind), "end_ms", lane->end_ms);
    }
    return g_key_file_save_to_file(pusher->state, pusher->options->state_file, error);
}

static bool load_state(struct pusher *pusher, GError **error)
{
    const char *path = pusher->options->state_file;
    g_autoptr(GError) cause = NULL;
    if (!g_key_file_load_from_file(pusher->state, path, G_KEY_FILE_NONE, &cause) &&
        !g_error_matches(cause, G_FILE_ERROR, G_FILE_ERROR_NOENT)) {
        g_set_error(error, CLI_ERROR, EXIT_USAGE, "cannot use %s as the state file: %s", path,
                    cause->domain == G_FILE_ERROR ? cause->message : "it holds something else");
        return false;
    }
    for (struct lane *lane = pusher->lanes; lane < pusher->lanes + pusher->lane_count; lane++) {
        const char *group = profile_kind_name(lane->kind);
        lane->seq = g_key_file_get_uint64(pusher->state, group, "seq", NULL);
        lane->end_ms = g_key_file_get_int64(pusher->state, group, "end_ms", NULL);
        lane->end_ms = lane->end_ms > 0 ? MIN(lane->end_ms, now_ms()) : now_ms();
    }
    return save_state(pusher, error);
}

/* A tenth is left for the clocks' difference, and for the request's own time. */
static int64_t oldest_accepted_ms(const struct pusher *pusher)
{
    int64_t max_age_ms = pusher->options->max_age_ms;
    return now_ms() - max_age_ms + MIN(max_age_ms / 10, 60000);
}

static int64_t next_wait(int64_t wait_ms)
{
    return CLAMP(wait_ms * 2, FIRST_WAIT_MS, LONGEST_WAIT_MS);
}

static enum outcome send_request(struct pusher *pusher, const char *body, int64_t start_ms)
{
    struct pollfd stop = {.fd = pusher->options->stop_fd, .events = POLLIN};
    for (int64_t wait_ms = 0; start_ms >= oldest_accepted_ms(pusher);) {
        g_autoptr(GError) error = NULL;
        int64_t asked_ms;
        enum post_result result = endpoint_post(pusher->options->endpoint, body, &asked_ms, &error);
        if (result == POST_ACCEPTED) {
            if (wait_ms)
                cli_note("the server accepts profiles again");
            return SENT;
        }
        if (result == POST_REJECTED) {
            cli_note("%s; those profiles are dropped", error->message);
            return REJECTED;
        }
        /* At random, so that a fleet does not come back all at once. */
        wait_ms = next_wait(wait_ms);
        int64_t sleep_ms = MAX(wait_ms, asked_ms) + g_random_int_range(0, (int)wait_ms / 4);
        g_autofree char *span = time_format_span(sleep_ms);
        if (poll(&stop, 1, 0) == 0)
            cli_note("%s; trying again in %s", error->message, span);
        if (poll(&stop, 1, (int)sleep_ms) > 0)
            return STOPPED;
    }
    return SKIPPED;
}

static enum outcome send_window(struct pusher *pusher, const struct profile *window)
{
    g_autoptr(GPtrArray) requests = push_requests(window, pusher->options->labels);
    enum outcome worst = SENT;
    for (guint i = 0; i < requests->len && worst != STOPPED; i++) {
        enum outcome outcome =
            send_request(pusher, requests->pdata[i], profile_get_window(window, 0)->start_ms);
        worst = MAX(worst, outcome);
    }
    return worst;
}

static void handle_window(struct pusher *pusher, struct lane *lane, const struct profile *profile)
{
    const struct profile_window *window = profile_get_window(profile, 0);
    enum outcome outcome = send_window(pusher, profile);
    if (outcome == STOPPED)
        return;
    uint64_t absent = lane->seq && window->seq > lane->seq ? window->seq - lane->seq - 1 : 0;
    count(pusher, SKIPPED, absent);
    count(pusher, outcome, 1);
    if (absent || outcome == SKIPPED)
        cli_note("skipped %" PRIu64 " windows that are too old or not in history (%" PRIu64
                 " in all)",
                 absent + (outcome == SKIPPED), total(pusher, SKIPPED));
    lane->seq = window->seq;
    lane->end_ms = window->end_ms;
    lane->wait_ms = 0;

    g_autoptr(GError) error = NULL;
    if (!save_state(pusher, &error) && !pusher->state_failed)
        cli_note("%s; a restart would send some profiles twice", error->message);
    pusher->state_failed = error != NULL;
}

/* `error` is NULL if the daemon has gone. Off-CPU profiles are usually switched off. */
static void disconnect(struct lane *lane, const GError *error)
{
    if (lane->kind == PROFILE_CPU && !lane->wait_ms)
        cli_note("%s; waiting for it", error ? error->message : "profd has stopped");
    g_clear_pointer(&lane->client, client_free);
    lane->wait_ms = next_wait(lane->wait_ms);
    lane->connect_at_ms = g_get_monotonic_time() / 1000 + lane->wait_ms;
}

static bool subscribe(const struct pusher *pusher, struct lane *lane, GError **error)
{
    struct filter filter = pusher->options->cli->filter;
    filter.has_kind = true;
    filter.kind = lane->kind;
    lane->client = cli_connect(pusher->options->cli, error);
    return lane->client &&
           client_send(lane->client,
                       json_pack("{ss sb so sI}", "op", "subscribe", "detail", true, "filter",
                                 filter_to_json(&filter), "since_ms",
                                 (json_int_t)MAX(lane->end_ms, oldest_accepted_ms(pusher))),
                       error);
}

static void receive(struct pusher *pusher, struct lane *lane)
{
    g_autoptr(GError) error = NULL;
    json_auto_t *message = client_receive(lane->client, &error);
    const char *type = protocol_type(message);
    if (strcmp(type, "missed") == 0) {
        /* The daemon dropped windows while we waited for the server, but has stored them. */
        g_clear_pointer(&lane->client, client_free);
        return;
    }
    g_autoptr(Profile) window =
        strcmp(type, "window") == 0 ? profile_from_json(message, &error) : NULL;
    if (window)
        handle_window(pusher, lane, window);
    else
        disconnect(lane, error);
}

/* Returns how long it can wait for the lane. */
static int watch_lane(const struct pusher *pusher, struct lane *lane, struct pollfd *watch)
{
    g_autoptr(GError) error = NULL;
    int64_t now = g_get_monotonic_time() / 1000;
    if (!lane->client && now >= lane->connect_at_ms && !subscribe(pusher, lane, &error))
        disconnect(lane, error);
    *watch = (struct pollfd){.fd = lane->client ? client_fd(lane->client) : -1, .events = POLLIN};
    if (!lane->client)
        return (int)(lane->connect_at_ms - now);
    return client_has_reply(lane->client) ? 0 : LONGEST_WAIT_MS;
}

static void follow(struct pusher *pusher)
{
    for (;;) {
        struct pollfd watched[1 + LANES] = {{.fd = pusher->options->stop_fd, .events = POLLIN}};
        int timeout_ms = LONGEST_WAIT_MS;
        for (size_t i = 0; i < pusher->lane_count; i++) {
            int lane_ms = watch_lane(pusher, &pusher->lanes[i], &watched[1 + i]);
            timeout_ms = MIN(timeout_ms, lane_ms);
        }
        poll(watched, 1 + pusher->lane_count, timeout_ms);
        if (watched[0].revents)
            return;
        for (size_t i = 0; i < pusher->lane_count; i++) {
            struct lane *lane = &pusher->lanes[i];
            if (lane->client && (watched[1 + i].revents || client_has_reply(lane->client)))
                receive(pusher, lane);
        }
    }
}

bool pusher_run(const struct pusher_options *options, GError **error)
{
    const struct filter *filter = &options->cli->filter;
    g_autoptr(GKeyFile) state = g_key_file_new();
    struct pusher pusher = {.options = options,
                            .lanes = {{.kind = filter->kind}, {.kind = PROFILE_OFF_CPU}},
                            .lane_count = filter->has_kind ? 1 : LANES,
                            .state = state};
    bool started = load_state(&pusher, error) && subscribe(&pusher, &pusher.lanes[0], error);
    if (started) {
        follow(&pusher);
        cli_note("in all, %" PRIu64 " windows sent, %" PRIu64 " skipped and %" PRIu64 " rejected",
                 total(&pusher, SENT), total(&pusher, SKIPPED), total(&pusher, REJECTED));
    }
    for (size_t i = 0; i < LANES; i++)
        client_free(pusher.lanes[i].client);
    return started;
}
