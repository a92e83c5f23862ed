/* Runs before each sample of an event, and writes the thread's user state ahead of it. */
#include "collectors/bpf/programs/copy.h"
#include "collectors/bpf/programs/job.h"

/* Returning 0 drops the sample. */
SEC("perf_event")
int profd_sample(void *context)
{
    struct capturer c = {capture_of_cpu(), bpf_get_current_task_btf(), context};
    const struct probe_settings *job = job_settings();

    if (!c.capture || !job)
        return 0;
    capture_begin(c.capture, 0);
    capture_user_state(&c, job->max_stack_bytes);
    return capture_send(&c);
}
