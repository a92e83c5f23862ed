/* What both ends of the socket agree on, beside the profile itself. See docs/protocol.md. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define PROTOCOL_VERSION 1
#define PROTOCOL_MAX_REQUEST 65536
#define DURATION_MAX_MS (INT64_C(3650) * 86400 * 1000)

#define PROTOCOL_ERROR protocol_error_quark()
GQuark protocol_error_quark(void);

enum protocol_error {
    PROTOCOL_ERROR_BAD_REQUEST,
    PROTOCOL_ERROR_TOO_LONG,
    PROTOCOL_ERROR_NOT_FOUND,
    PROTOCOL_ERROR_DENIED,
    PROTOCOL_ERROR_UNSUPPORTED,
    PROTOCOL_ERROR_LIMIT,
    PROTOCOL_ERROR_FAILED,
};

/* The reply that reports `error`. File and option errors map to the nearest protocol code. */
json_t *protocol_error_to_json(const GError *error);
GError *protocol_error_from_json(const json_t *reply);

/* A reply's "type", or "" if it has none. */
const char *protocol_type(const json_t *reply);

/* Reads "500ms", "30s", "5m", "2h", "7d" or a bare number of seconds. */
bool duration_parse(const char *text, int64_t *milliseconds, GError **error);
