/* The user behind sudo, for whom a command should run and a file be written. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "profctl/output.h"

typedef struct invoker {
    struct output_user user;
    char *name, *home;
} Invoker;

/* Returns NULL unless this is root, through sudo, for somebody else. */
struct invoker *invoker_find(void);
void invoker_free(struct invoker *invoker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Invoker, invoker_free)

/* For good. Sets errno if it fails. */
bool invoker_become(const struct invoker *invoker);
