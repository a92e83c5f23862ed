/* Gathers what matches a filter, and remembers enough of the rest to say what there was. */
#pragma once

#include "proto/filter.h"

struct gathering {
    const struct filter *filter;
    struct profile *matched, *tasks_seen;
    unsigned kinds_seen;
};

void gathering_init(struct gathering *gathering, const struct filter *filter);
/* Takes `profile`, even if it fails. */
bool gathering_add(struct gathering *gathering, struct profile *profile, GError **error);
/* Fails if the filter matched nothing. */
struct profile *gathering_finish(struct gathering *gathering, GError **error);
void gathering_clear(struct gathering *gathering);

typedef struct gathering Gathering;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Gathering, gathering_clear)
