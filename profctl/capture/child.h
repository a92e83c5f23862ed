/* A command that is forked at once but runs only when told, so that sampling can be ready first. */
#pragma once

#include <glib.h>
#include <sys/types.h>

#include "profctl/capture/invoker.h"

/* Zeroed to begin with. */
typedef struct child {
    pid_t pid;
    int gate;
    const char *name;
} Child;

/* `invoker` may be NULL. */
bool child_prepare(struct child *child, char **argv, const struct invoker *invoker, GError **error);

/* Returns once the command is running. Fails with the shell's exit codes, 126 and 127. */
bool child_release(struct child *child, GError **error);

/* Waits for it, and returns its status as a shell would. */
int child_wait(struct child *child);

/* One that was never released exits without running the command. */
void child_clear(struct child *child);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Child, child_clear)
