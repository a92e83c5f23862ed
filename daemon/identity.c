#include "daemon/identity.h"

#include <pthread.h>

#include "collectors/privileged.h"
#include "daemon/service/labels.h"

static pthread_mutex_t cgroup_lock = PTHREAD_MUTEX_INITIALIZER;

struct identity *identity_new(uint32_t pid, const char *comm, struct identity *before)
{
    struct identity *identity = g_new(struct identity, 1);
    *identity = (struct identity){
        .references = 1, .pid = pid, .cgroup = before ? identity_cgroup(before) : NULL};
    g_strlcpy(identity->comm, comm, sizeof identity->comm);
    return identity;
}

struct identity *identity_ref(struct identity *identity)
{
    refcount_take(&identity->references);
    return identity;
}

void identity_unref(struct identity *identity)
{
    if (!refcount_drop(&identity->references))
        return;
    g_free(identity->cgroup);
    g_free(identity);
}

void identity_refresh(struct identity *identity)
{
    if (!identity->running)
        return;
    g_autofree char *text =
        procfs_read_text(privileged_open_proc(identity->pid, identity->pid, PROC_CGROUP));
    char *cgroup = text ? labels_cgroup_path(text) : NULL;
    if (!cgroup)
        return;
    pthread_mutex_lock(&cgroup_lock);
    g_free(identity->cgroup);
    identity->cgroup = cgroup;
    pthread_mutex_unlock(&cgroup_lock);
}

char *identity_cgroup(struct identity *identity)
{
    pthread_mutex_lock(&cgroup_lock);
    char *cgroup = g_strdup(identity->cgroup);
    pthread_mutex_unlock(&cgroup_lock);
    return cgroup;
}
