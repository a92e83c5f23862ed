/* The operations that read the daemon's input or show stack contents: for a private daemon only. */
#pragma once

#include "daemon/server.h"

bool inspection_replay(struct session *session, json_t *request, GError **error);
bool inspection_explain(struct session *session, json_t *request, GError **error);
bool inspection_steps(struct session *session, json_t *request, GError **error);
