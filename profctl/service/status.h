/* The daemon's `status` message: fetching it, and showing it to people and to Prometheus. */
#pragma once

#include <jansson.h>

#include "proto/client.h"

/* Fails if the daemon does not answer within a few seconds. */
json_t *status_fetch(struct client *client, GError **error);

/* What is going wrong, as printable sentences. */
GPtrArray *status_problems(const json_t *status);

/* A member by a dotted path, such as "cache.bytes"; NULL if there is none. */
const json_t *status_find(const json_t *status, const char *path);

void status_write_prometheus(GString *out, const json_t *status);
