#include "daemon/privileges.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <unistd.h>

#define NOBODY 65534

static bool become(const char *user)
{
    const struct passwd *account = getpwnam(user);
    uid_t uid = account ? account->pw_uid : NOBODY;
    gid_t gid = account ? account->pw_gid : NOBODY;
    return setgroups(0, NULL) == 0 && setresgid(gid, gid, gid) == 0 &&
           setresuid(uid, uid, uid) == 0;
}

static bool drop_capabilities(void)
{
    cap_t none = cap_init();
    bool dropped = cap_set_proc(none) == 0;
    cap_free(none);
    return dropped;
}

bool privileges_drop(const char *user, GError **error)
{
    /* Not dumpable: no core file, and no tracing by the same user, can show the stacks. */
    if ((geteuid() != 0 || become(user)) && drop_capabilities() &&
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0)
        return true;
    g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno), "cannot drop privileges: %s",
                g_strerror(errno));
    return false;
}
