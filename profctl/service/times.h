/* Times as people type them for journalctl. All results are milliseconds since the epoch. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct time_range {
    int64_t since_ms, until_ms;
};

/*
 * Either text may be NULL, for the epoch and for now. A `since` that is only a time of day, and
 * is still to come today, means yesterday's.
 */
bool time_range_parse(const char *since, const char *until, int64_t now_ms,
                      struct time_range *range, GError **error);

/* "2027-01-02 03:05:00 CET", which time_range_parse() reads back. */
char *time_format(int64_t time_ms);
/* "2h 5min", "12s" */
char *time_format_span(int64_t span_ms);
