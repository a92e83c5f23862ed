/* Sends g_message() and g_warning() to standard error, with priorities if that is the journal. */
#pragma once

#include <stdbool.h>

/* A `quiet` daemon shares its user's terminal, and logs only warnings. */
void log_init(bool quiet);
