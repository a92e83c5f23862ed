/* Profiles as JSON: `window` messages and saved files. See docs/formats.md. */
#pragma once

#include <jansson.h>

#include "proto/filter.h"
#include "proto/profile.h"

#define PROFILE_FORMAT_NAME "profd"
#define PROFILE_FORMAT_VERSION 1

enum window_form {
    WINDOW_FOLDED,
    WINDOW_FOLDED_BY_THREAD,
    WINDOW_DETAIL,
};

/* The message for one window, with the stacks whose tasks match `filter`, which may be NULL. */
json_t *profile_window_to_json(const struct profile *profile, uint32_t window,
                               const struct filter *filter, enum window_form form);

/* The saved form, with every window. */
json_t *profile_to_json(const struct profile *profile);

/* Reads a saved profile or a WINDOW_DETAIL message. Fails with G_FILE_ERROR_INVAL. */
struct profile *profile_from_json(const json_t *json, GError **error);

/* profile_from_json(), then profile_merge(). */
bool profile_merge_json(struct profile *into, const json_t *json, const struct filter *filter,
                        GError **error);
