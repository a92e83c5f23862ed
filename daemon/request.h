/* Checks a client's request and carries it out. See docs/protocol.md. */
#pragma once

#include "daemon/server.h"

/* Answers with an error if it cannot. */
void request_handle(struct session *session, json_t *request);
