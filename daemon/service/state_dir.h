/* Opens what is in the state directory, while the daemon still has its privileges. */
#pragma once

#include "daemon/service/config.h"
#include "daemon/service/history.h"

/*
 * The service's own, or the copy that a private daemon was given. A directory that root starts the
 * daemon on is made if need be, and given to the daemon's user if it holds nothing but history.
 */
struct history *state_dir_open_history(const struct config *config, GError **error);

/* After the history. A private daemon keeps no notes, and only names the file that ends it. */
void state_dir_start_quarantine(const struct config *config);
