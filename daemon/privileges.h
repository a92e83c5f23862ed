/* Gives up all privilege, once the helper has its own process. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct account {
    uid_t uid;
    gid_t gid;
};

/* The account that root becomes: `user`, or nobody if there is no such user. */
struct account account_find(const char *user);

/* Also filters system calls. Call it before starting a thread. */
bool privileges_drop(const char *user, bool network, GError **error);
