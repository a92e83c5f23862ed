/* The operations that start a stream. */
#pragma once

#include "daemon/server.h"

bool request_subscribe(struct session *session, json_t *request, GError **error);
bool request_attach(struct session *session, json_t *request, GError **error);
bool request_history(struct session *session, json_t *request, GError **error);
