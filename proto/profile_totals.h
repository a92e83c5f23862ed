/* Sums over all of a profile's windows. */
#pragma once

#include "proto/profile.h"

struct profile_summary {
    /* In units of `period_ns`. The last three add up to `total`. */
    double total, whole, incomplete, kernel_only;
    double samples;     /* the counts as they were taken, unweighted */
    uint64_t period_ns; /* the shortest of any window; 0 if none has one */
    bool mixed_periods;
    bool timed; /* every window has a period and a length, so rates can be had */
    int64_t start_ms, end_ms;
    int64_t covered_ms; /* time that lies in at least one window */
    uint64_t lost, missed_system_ns;
};

struct profile_summary profile_summarize(const struct profile *profile);

/* Each stack's count in units of the summary's `period_ns`, by id. Free with g_free(). */
double *profile_totals(const struct profile *profile);
