/* Reading a range of the daemon's history, or of a copy of it. */
#pragma once

#include "profctl/cli.h"

struct history_request {
    const struct cli_options *options; /* the socket and the filter */
    const char *state_dir;             /* a copy to read in place of the daemon's, or NULL */
    const char *since, *until;         /* as typed; either may be NULL */
    uint32_t max_windows;              /* about how many to keep apart; at least 1 */
};

/* Says on standard error what the profile covers. Fails if nothing does, or nothing matches. */
struct profile *history_fetch(const struct history_request *request, GError **error);
