/* Opens the history, while the daemon still has its privileges. */
#pragma once

#include "daemon/service/config.h"
#include "daemon/service/history.h"

/*
 * The service's own, or the copy that a private daemon was given. A directory that root starts the
 * daemon on is made if need be, and given to the daemon's user if it holds nothing but history.
 */
struct history *state_dir_open_history(const struct config *config, GError **error);
