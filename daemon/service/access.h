/* Who may attach to what. Who may connect at all is the socket's mode to decide. */
#pragma once

#include "daemon/server.h"

/* Applies the policy and the limits, and logs the user, the target and the verdict. */
bool access_check_attach(const struct session *session, const struct job_options *job,
                         const char *target, GError **error);
