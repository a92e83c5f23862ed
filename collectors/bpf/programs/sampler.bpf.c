/*
 * Runs before each sample of an event, and writes the thread's user state ahead of it. On an event
 * for a whole CPU, it can drop the samples of all but one process tree.
 */
#include "collectors/bpf/programs/copy.h"
#include "collectors/bpf/programs/job.h"
#include "collectors/bpf/programs/tree.h"

/* Returning 0 drops the sample. */
SEC("perf_event")
int profd_sample(void *context)
{
    struct capturer c = {only_element(&captures), bpf_get_current_task_btf(), context};
    const struct probe_settings *job = only_element(&settings);

    if (!c.capture || !job || (job->tree_tag && tree_membership(c.task, job->tree_tag) != MEMBER))
        return 0;
    capture_begin(c.capture, 0);
    capture_user_state(&c, job->max_stack_bytes);
    return capture_end(&c);
}
