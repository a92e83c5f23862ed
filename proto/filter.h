/* Which tasks, and which kind of profile, a request is about. A zeroed filter matches all. */
#pragma once

#include <jansson.h>

#include "proto/profile.h"

/* Every field that is set must match. Names may hold the wildcards `*` and `?`. */
struct filter {
    uint32_t pid;
    char *comm;      /* in full, or as the kernel cuts it */
    char *unit;      /* ".service" may be left out */
    char *cgroup;    /* it and all below it, with or without /sys/fs/cgroup */
    char *container; /* the start of an ID, or a Kubernetes container's name */
    char *pod;       /* NAME or NAMESPACE/NAME */
    bool has_kind;
    enum profile_kind kind; /* PROFILE_CPU unless `has_kind`, which is the socket's default */
};

/* Frees the strings. */
void filter_clear(struct filter *filter);

/* `filter` may be NULL in these three. */
bool filter_selects_tasks(const struct filter *filter);
bool filter_matches_kind(const struct filter *filter, enum profile_kind kind);
bool filter_matches(const struct filter *filter, const struct profile *profile, uint32_t task);

json_t *filter_to_json(const struct filter *filter);
/* `json` may be NULL. Fails with G_FILE_ERROR_INVAL, leaving `filter` as it was. */
bool filter_from_json(const json_t *json, struct filter *filter, GError **error);

/* Sets G_FILE_ERROR_NOENT: nothing matches, and here is what the tasks of `present` offer. */
void filter_set_no_match_error(const struct filter *filter, const struct profile *present,
                               GError **error);
