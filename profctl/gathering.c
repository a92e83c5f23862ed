#include "profctl/gathering.h"

#include "profctl/cli.h"
#include "proto/profile_merge.h"

void gathering_init(struct gathering *gathering, const struct filter *filter)
{
    *gathering = (struct gathering){filter, profile_new(), profile_new(), 0};
}

void gathering_clear(struct gathering *gathering)
{
    profile_free(gathering->matched);
    profile_free(gathering->tasks_seen);
}

bool gathering_add(struct gathering *gathering, struct profile *profile, GError **error)
{
    g_autoptr(Profile) added = profile;
    enum profile_kind kind = profile_get_info(added)->kind;
    gathering->kinds_seen |= 1U << kind;
    if (!filter_matches_kind(gathering->filter, kind))
        return true;

    if (filter_selects_tasks(gathering->filter)) {
        g_autoptr(ProfileCopier) copier = profile_copier_new(gathering->tasks_seen, added);
        for (uint32_t task = 1; task < profile_sizes(added).tasks; task++)
            profile_copy_task(copier, task);
    } else if (profile_sizes(gathering->matched).windows == 0) {
        profile_free(gathering->matched);
        gathering->matched = g_steal_pointer(&added);
        return true;
    }
    return profile_merge(gathering->matched, added, gathering->filter, error);
}

struct profile *gathering_finish(struct gathering *gathering, GError **error)
{
    const struct filter *filter = gathering->filter;
    if (filter->has_kind && gathering->kinds_seen &&
        !(gathering->kinds_seen & 1U << filter->kind)) {
        g_set_error(error, CLI_ERROR, EXIT_NOT_FOUND,
                    "no samples match --kind %s; kind present: %s", profile_kind_name(filter->kind),
                    profile_kind_name((enum profile_kind)__builtin_ctz(gathering->kinds_seen)));
        return NULL;
    }
    if (filter_selects_tasks(filter) && profile_sizes(gathering->matched).stacks == 1) {
        filter_set_no_match_error(filter, gathering->tasks_seen, error);
        return NULL;
    }
    return g_steal_pointer(&gathering->matched);
}
