/* Names under which the frames of two builds of a program can be compared. */
#pragma once

#include "proto/profile.h"

typedef struct common_names CommonNames;

/* The profiles must outlive it. */
struct common_names *common_names_new(const struct profile *before, const struct profile *after);
void common_names_free(struct common_names *names);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CommonNames, common_names_free)

/* A `rewrite` for struct fold_options, whose context is the struct common_names. */
bool common_names_rewrite(char *name, enum frame_kind *kind, void *names);
