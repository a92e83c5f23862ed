/* From a window to the bodies of requests to Pyroscope's push.v1.PusherService/Push. */
#pragma once

#include <jansson.h>

#include "proto/profile.h"

/*
 * Returns JSON texts, each within Pyroscope's default limits, with one series for each service.
 * `labels` go on every series, and win over ours.
 */
GPtrArray *push_requests(const struct profile *window, json_t *labels);
