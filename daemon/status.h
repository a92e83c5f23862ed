/* The reply to `status`. */
#pragma once

#include "daemon/server.h"

json_t *status_describe(const struct server *server);
