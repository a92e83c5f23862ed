/* A profile in words, for every header. All text is printable, and the caller's to free. */
#pragma once

#include "proto/profile_totals.h"

/* "1,234" */
char *describe_number(double value);
/* "850 us", "12.5 ms", "1.20 s" */
char *describe_time(double nanoseconds);
/* A count in the profile's unit: "1,234 samples", or a time if it counts microseconds. */
char *describe_count(const struct profile_info *info, double count);

/* "CPU profile of nginx on web1", unless `title` is given. */
char *describe_title(const struct profile *profile, const char *title);
/* When, for how long, at what rate and how much. */
char *describe_sampling(const struct profile *profile, const struct profile_summary *summary);
/* How much is whole, incomplete, lost or unseen. */
char *describe_quality(const struct profile *profile, const struct profile_summary *summary);
