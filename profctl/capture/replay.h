/* Has a private daemon unwind a perf.data file. */
#pragma once

#include "profctl/capture/link.h"
#include "proto/profile.h"

#define REPLAY_MAGIC "PERFILE2"
#define REPLAY_MAGIC_SIZE 8

/*
 * Starts the daemon. If `fd` is a pipe, exactly the magic has been read from it. The directories
 * may be NULL.
 */
struct link *replay_open(int fd, const char *sysroot, const char *debug_dir, GError **error);

/* Prints what the user should know about the recording, such as a binary that has changed. */
struct profile *replay_receive(struct link *link, GError **error);
