/* The "name" operation, by which a private daemon names the addresses of a saved profile. */
#pragma once

#include "daemon/server.h"

/* Blocks the main loop, which has no other client to serve. */
bool request_name(struct session *session, json_t *request, GError **error);
