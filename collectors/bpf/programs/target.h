/* Whose waits a job follows. */
#pragma once

#include "collectors/bpf/programs/job.h"
#include "collectors/bpf/programs/tree.h"

#define MAX_CGROUP_DEPTH 256

struct id_search {
    const struct pid *pid;
    __u64 pid_namespace, found;
};

static long try_pid_level(__u32 level, struct id_search *search)
{
    const struct upid *id =
        (void *)&search->pid->numbers[0] + (__u64)level * bpf_core_type_size(struct upid);

    if (BPF_CORE_READ(id, ns, ns.inum) != search->pid_namespace)
        return 0;
    search->found = BPF_CORE_READ(id, nr);
    return 1;
}

/* A thread's id as the daemon knows it, or 0 if the daemon cannot see the thread. */
static __always_inline __u32 visible_id(const struct probe_settings *job,
                                        const struct task_struct *task)
{
    const struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct id_search search = {pid, job->pid_namespace, 0};

    bpf_loop(BPF_CORE_READ(pid, level) + 1, try_pid_level, &search, 0);
    return search.found;
}

struct cgroup_search {
    const struct cgroup *cgroup;
    __u64 id;
};

static long try_cgroup(__u32 depth, struct cgroup_search *search)
{
    const struct cgroup *cgroup = search->cgroup;

    (void)depth;
    if (!cgroup || BPF_CORE_READ(cgroup, kn, id) == search->id)
        return 1;
    search->cgroup = (const struct cgroup *)BPF_CORE_READ(cgroup, self.parent);
    return 0;
}

static __always_inline bool is_in_cgroup(const struct task_struct *task, __u64 id)
{
    struct cgroup_search search = {BPF_CORE_READ(task, cgroups, dfl_cgrp), id};

    bpf_loop(MAX_CGROUP_DEPTH, try_cgroup, &search, 0);
    return search.cgroup != NULL;
}

/* Kernel threads are left out: they wait for work, and hold nobody up by it. */
static __always_inline enum membership job_membership(const struct probe_settings *job,
                                                      const struct task_struct *task)
{
    if (job->tree_tag)
        return tree_membership(task, job->tree_tag);
    if (job->cgroup_id && !is_in_cgroup(task, job->cgroup_id))
        return STRANGER;
    return !(task->flags & PF_KTHREAD) && visible_id(job, task) ? MEMBER : STRANGER;
}
