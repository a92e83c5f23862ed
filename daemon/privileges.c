#include "daemon/privileges.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "daemon/service/syscall_filter.h"

#define NOBODY 65534

struct account account_find(const char *user)
{
    const struct passwd *entry = getpwnam(user);
    return entry && entry->pw_uid != 0 ? (struct account){entry->pw_uid, entry->pw_gid}
                                       : (struct account){NOBODY, NOBODY};
}

static bool become(struct account account)
{
    return setgroups(0, NULL) == 0 && setresgid(account.gid, account.gid, account.gid) == 0 &&
           setresuid(account.uid, account.uid, account.uid) == 0;
}

static bool drop_capabilities(void)
{
    cap_t none = cap_init();
    bool dropped = cap_set_proc(none) == 0;
    cap_free(none);
    return dropped;
}

bool privileges_drop(const char *user, bool network, GError **error)
{
    /* Not dumpable: no core file, and no tracing by the same user, can show the stacks. */
    if ((geteuid() == 0 && !become(account_find(user))) || !drop_capabilities() ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0) {
        g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno),
                    "cannot drop privileges: %s", g_strerror(errno));
        return false;
    }
    int result = syscall_filter_install(network);
    if (result < 0)
        g_warning("this kernel does not filter system calls: %s", g_strerror(-result));
    return true;
}
