/* A connection to a daemon: the running one, or a private one that lives as long as the link. */
#pragma once

#include <glib.h>
#include <sys/types.h>

#include "profctl/cli.h"
#include "proto/client.h"

typedef struct link {
    struct client *client;
    pid_t private_pid; /* 0 for the running daemon */
} Link;

/* Starts a private daemon only if the default socket is absent or refuses this user. */
struct link *link_open(const struct cli_options *options, GError **error);

/* `arguments` are more options for profd, ending with NULL; it may be NULL itself. */
struct link *link_open_private(const char *const *arguments, GError **error);

/* The same, for a daemon that has `input` as its standard input. */
struct link *link_open_reading(int input, const char *const *arguments, GError **error);

/* Waits for a private daemon to exit. */
void link_close(struct link *link);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Link, link_close)

/* Returns the next reply, or fails if that is an error or the daemon has gone. */
json_t *link_receive(struct link *link, GError **error);
