/* The output formats. Writers leave errors in the stream, for the caller to find. */
#pragma once

#include <stdio.h>

#include "proto/profile.h"

struct comparison;

struct render_options {
    const char *title; /* or NULL for one made from the profile */
    bool threads;
    bool color;
};

typedef void profile_writer(FILE *stream, const struct profile *profile,
                            const struct render_options *options);
typedef void diff_writer(FILE *stream, const struct comparison *comparison,
                         const struct render_options *options);

struct format {
    const char *name;
    const char *const *extensions;
    profile_writer *write;
    diff_writer *write_diff; /* or NULL */
    bool binary, keeps_windows;
};

const struct format *format_by_name(const char *name, GError **error);
/* By extension. A name without one means folded stacks. */
const struct format *format_for_path(const char *path, GError **error);

profile_writer folded_write, html_write, pprof_write, svg_write;
diff_writer folded_write_diff, html_write_diff, svg_write_diff, summary_write_diff;

/* What was sampled, how well, and the hottest functions. */
profile_writer summary_write;
