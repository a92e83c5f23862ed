#include "daemon/service/access.h"

#include <inttypes.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/request.h"

/* The kernel shows a process as root's once it has changed user, or made itself undumpable. */
static bool owns(uid_t uid, uint32_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%" PRIu32 "/maps", pid);
    struct stat file;
    return stat(path, &file) == 0 && file.st_uid == uid;
}

/* A process has one ID for each namespace, from this one down to its own. */
static bool is_in_inner_namespace(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status", pid), *status = NULL;
    const char *ids =
        g_file_get_contents(path, &status, NULL, NULL) ? strstr(status, "\nNSpid:\t") : NULL;
    return pid == 0 || (ids && *strpbrk(ids + strlen("\nNSpid:\t"), "\t\n") == '\t');
}

static bool check(const struct session *session, const struct sampler_options *sampling,
                  GError **error)
{
    const struct config *config = session->server->config;
    bool one_process = sampling->scope == SCOPE_TREE;
    uid_t uid = session->peer.uid;
    if (config->attach == ATTACH_NO)
        return request_refuse(error, PROTOCOL_ERROR_DENIED,
                              "attaching is switched off (attach = no in profd.conf)");
    if (config->attach == ATTACH_OWN && uid != 0 && !(one_process && owns(uid, sampling->pid)))
        return request_refuse(error, PROTOCOL_ERROR_DENIED,
                              "you may attach only to your own processes (attach = own in "
                              "profd.conf)");
    if (one_process && is_in_inner_namespace(session->peer.pid))
        return request_refuse(error, PROTOCOL_ERROR_UNSUPPORTED,
                              "process IDs mean other processes to profd, which is in another PID "
                              "namespace; attach from there, or to a cgroup");
    if (sampling->frequency > config->max_attach_frequency)
        return request_refuse(error, PROTOCOL_ERROR_LIMIT,
                              "the highest frequency is %u (max-attach-frequency in profd.conf)",
                              config->max_attach_frequency);
    if (server_count_streams(session->server).attachments >= config->max_attachments)
        return request_refuse(error, PROTOCOL_ERROR_LIMIT,
                              "%u clients are attached already (max-attachments in profd.conf)",
                              config->max_attachments);
    return true;
}

bool access_check_attach(const struct session *session, const struct job_options *job,
                         const char *target, GError **error)
{
    if (session->server->config->private_fd >= 0)
        return true;
    bool allowed = check(session, &job->sampling, error);
    const struct passwd *user = getpwuid(session->peer.uid);
    g_message("attach by %s (uid %u, pid %d) to %s, %s at %" PRIu32 " Hz%s%s",
              user ? user->pw_name : "an unknown user", session->peer.uid, session->peer.pid,
              target, profile_kind_name(job->kind), job->sampling.frequency,
              allowed ? "" : ": refused: ", allowed ? "" : (*error)->message);
    return allowed;
}
