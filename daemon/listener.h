/* The listening socket. */
#pragma once

#include <glib.h>

#include "daemon/service/config.h"

/*
 * Returns a descriptor, or a negative number. Takes the socket that systemd passed, if it did, and
 * otherwise replaces one that nobody listens on.
 */
int listener_open(const struct config *config, GError **error);
