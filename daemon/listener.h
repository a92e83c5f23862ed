/* The listening socket. */
#pragma once

#include <glib.h>

#include "daemon/service/config.h"

/* Returns a descriptor, or a negative number. Replaces a socket that nobody listens on. */
int listener_open(const struct config *config, GError **error);
