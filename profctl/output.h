/*
 * Where a profile goes. A regular file is replaced atomically, and nothing is left behind if
 * profctl dies first. "-", devices and FIFOs are written in place.
 */
#pragma once

#include <sys/types.h>

#include "profctl/cli.h"
#include "profctl/formats/formats.h"

/* Whom root acts as when it checks and creates the file. */
struct output_user {
    uid_t uid;
    gid_t gid;
    const gid_t *groups;
    size_t group_count;
};

typedef struct output Output;

/*
 * Chooses the format, and checks that `path` can be written. A NULL path is standard output, where
 * the default is text on a terminal and folded stacks otherwise. `options` gives the format, title
 * and --threads; it and `user`, which may be NULL, must outlive the output.
 */
struct output *output_open(const char *path, const struct cli_options *options,
                           const struct output_user *user, GError **error);
void output_free(struct output *output);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Output, output_free)

const struct format *output_format(const struct output *output);

bool output_write(struct output *output, const struct profile *profile, GError **error);
/* The format must be one that has `write_diff`. */
bool output_write_diff(struct output *output, const struct comparison *comparison, GError **error);

/* "profile-NAME-20270102-030500", with a number added if a .html or .json of that name exists. */
char *output_new_stem(const char *name);
