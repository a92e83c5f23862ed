/* Gives up all privilege, once the helper has its own process. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Root becomes `user`, or nobody if there is no such user. Call it before starting a thread. */
bool privileges_drop(const char *user, GError **error);
