/*
 * Visits every thread: adopts the target's, and reports the waits that are still going on. For
 * each of these it fills the sweep buffer and gives the reader the size, so a read of one size
 * advances by one thread.
 */
#define SWEEP
#include "collectors/bpf/programs/waiting.h"

/* The reader gets EAGAIN, and its next read visits the same thread. */
#define AGAIN 1
#define MAX_TRIES 16

SEC("iter.s/task")
int profd_sweep(struct bpf_iter__task *context)
{
    struct capturer c = {only_element(&captures), context->task, context};
    const struct probe_settings *job = only_element(&settings);

    if (!c.task || !c.capture || !job)
        return 0;
    enum membership membership = job_membership(job, c.task);
    if (membership == STRANGER)
        return 0;
    struct thread *thread = thread_find(c.task);
    if (!thread) {
        wait_adopt(c.task, c.task->__state);
        return 0;
    }

    __u64 since = thread->since_ns, until = job->sweep_until_ns;
    if (!since || since >= until || membership != MEMBER || FLAG_OF(c.task, on_cpu))
        return 0;
    struct wait wait = wait_measure(thread, since, until);
    capture_wait(&c, job, &wait, since);
    capture_user_state(&c, job->max_stack_bytes);
    if (c.capture->busy && thread->sweep_tries++ < MAX_TRIES)
        return AGAIN;
    thread->sweep_tries = 0;

    /* If the thread has run meanwhile, the copy is worthless and the switch has counted the wait.
     */
    if (capture_end(&c) && __sync_val_compare_and_swap(&thread->since_ns, since, until) == since)
        bpf_seq_write(context->meta->seq, &c.capture->sent, sizeof(c.capture->sent));
    return 0;
}
