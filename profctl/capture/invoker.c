#include "profctl/capture/invoker.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

static bool id_from_environment(const char *name, guint64 *id)
{
    const char *text = g_getenv(name);
    return text && g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX - 1, id, NULL);
}

struct invoker *invoker_find(void)
{
    guint64 uid, gid;
    if (geteuid() != 0 || !id_from_environment("SUDO_UID", &uid) || uid == 0 ||
        !id_from_environment("SUDO_GID", &gid))
        return NULL;

    struct invoker *invoker = g_new0(struct invoker, 1);
    invoker->user = (struct output_user){.uid = uid, .gid = gid};
    const struct passwd *account = getpwuid(uid);
    if (!account)
        return invoker;
    invoker->name = g_strdup(account->pw_name);
    invoker->home = g_strdup(account->pw_dir);

    int count = 0;
    gid_t *groups = NULL;
    while (getgrouplist(invoker->name, gid, groups, &count) < 0)
        groups = g_renew(gid_t, groups, count);
    invoker->user.groups = groups;
    invoker->user.group_count = count;
    return invoker;
}

void invoker_free(struct invoker *invoker)
{
    if (!invoker)
        return;
    g_free((gid_t *)invoker->user.groups);
    g_free(invoker->name);
    g_free(invoker->home);
    g_free(invoker);
}

bool invoker_become(const struct invoker *invoker)
{
    const struct output_user *user = &invoker->user;
    if (invoker->name) {
        g_setenv("HOME", invoker->home, true);
        g_setenv("USER", invoker->name, true);
        g_setenv("LOGNAME", invoker->name, true);
    }
    return setgroups(user->group_count, user->groups) == 0 && setgid(user->gid) == 0 &&
           setuid(user->uid) == 0;
}
