/* Where a captured profile goes, and what the user is told about it. */
#pragma once

#include "profctl/capture/invoker.h"
#include "profctl/output.h"

typedef struct results Results;

/*
 * Checks the outputs. Without --output the profile goes to standard output if `to_stdout`, and
 * otherwise to new files named after `name`. `options` and `invoker` must outlive the results.
 */
struct results *results_open(const struct cli_options *options, const struct invoker *invoker,
                             const char *name, bool to_stdout, GError **error);
void results_free(struct results *results);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Results, results_free)

/* Writes the outputs, and reports on standard error. */
bool results_write(struct results *results, const struct profile *profile, GError **error);
