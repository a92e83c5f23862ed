/* Checks a client's request and carries it out. See docs/protocol.md. */
#pragma once

#include "daemon/server.h"
#include "proto/protocol.h"

/* Answers with an error if it cannot. */
void request_handle(struct session *session, json_t *request);

/* For the operations, which request.c lists. */

/* Sets `error`, and returns false. */
bool request_refuse(GError **error, enum protocol_error code, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

enum field_type {
    FIELD_FLAG,
    FIELD_NUMBER,
    FIELD_TEXT,
    FIELD_ANY
};

/* `place` holds the default, as a bool, an int64_t, a const char * or a json_t *. */
struct field {
    const char *name;
    enum field_type type;
    void *place;
    int64_t least, most;
};

/* `fields` ends with a zeroed one. Any other field is refused, since it may be a misspelt one. */
bool request_read_fields(json_t *request, const struct field *fields, GError **error);
