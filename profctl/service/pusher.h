/*
 * Follows the daemon's streams and sends each window once, in order. The daemon's history is the
 * queue: after an outage or a restart the pusher asks for what follows the last window that it
 * sent.
 */
#pragma once

#include "profctl/cli.h"
#include "profctl/service/push_http.h"

struct pusher_options {
    const struct cli_options *cli; /* the socket and the filter */
    struct endpoint *endpoint;
    json_t *labels;
    const char *state_file;
    int64_t max_age_ms;
    int stop_fd;
};

/* Runs until `stop_fd` is readable. Fails if the state file or the socket cannot be used at first.
 */
bool pusher_run(const struct pusher_options *options, GError **error);
