/*
 * Profiles from files, told apart by their contents: a saved profile, lines captured from the
 * socket, folded stacks or perf.data. "-" is standard input.
 */
#pragma once

#include "profctl/cli.h"

/* One profile from all of `paths`, which ends with NULL. Fails if the filters leave nothing. */
struct profile *input_read(char *const *paths, const struct cli_options *options, GError **error);
