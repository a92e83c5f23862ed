/* Requests to one Pyroscope server, over a connection that is kept open. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Only the URL is needed. The strings must outlast the endpoint. */
struct endpoint_options {
    char *url, *tenant, *ca_file;
    char *credentials_file; /* read for each request, so that it can be replaced */
};

enum post_result {
    POST_ACCEPTED,
    POST_REJECTED, /* this body will never be accepted */
    POST_LATER,
};

struct endpoint;

/* A request is given up when `stop_fd` becomes readable. */
struct endpoint *endpoint_new(const struct endpoint_options *options, int stop_fd, GError **error);
void endpoint_free(struct endpoint *endpoint);

/* Sets `error` unless it is accepted, and `wait_ms` to what the server asks for, or 0. */
enum post_result endpoint_post(struct endpoint *endpoint, const char *body, int64_t *wait_ms,
                               GError **error);
