/* Copying from one profile into another. Only what the copied stacks refer to comes along. */
#pragma once

#include "proto/filter.h"
#include "proto/profile.h"

/*
 * Appends the windows of `from`, with the stacks that match `filter`, which may be NULL. Windows
 * keep their own periods, and profile_totals() weights by them. Nothing is copied if the filter
 * asks for another kind. Fails, changing nothing, if the two profiles count different things.
 */
bool profile_merge(struct profile *into, const struct profile *from, const struct filter *filter,
                   GError **error);

/* Whether the two are of one kind and one event, where that is known. */
bool profile_check_comparable(const struct profile *a, const struct profile *b, GError **error);

/* A new profile with one window of `from`, and those of its stacks whose tasks match. */
struct profile *profile_select(const struct profile *from, uint32_t window,
                               const struct filter *filter);

/* Translates ids of `from`, which must not grow meanwhile, to ids of `into`. */
typedef struct profile_copier ProfileCopier;

struct profile_copier *profile_copier_new(struct profile *into, const struct profile *from);
void profile_copier_free(struct profile_copier *copier);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProfileCopier, profile_copier_free)

uint32_t profile_copy_string(struct profile_copier *copier, uint32_t id);
uint32_t profile_copy_object(struct profile_copier *copier, uint32_t id);
uint32_t profile_copy_frame(struct profile_copier *copier, uint32_t id);
uint32_t profile_copy_task(struct profile_copier *copier, uint32_t id);
uint32_t profile_copy_stack(struct profile_copier *copier, uint32_t id);
