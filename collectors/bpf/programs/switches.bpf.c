/*
 * Times every wait of the target's threads, and copies the stacks of a few.
 *
 * A wait's length is known only when it ends, and the user stack does not change meanwhile. So a
 * wait is chosen as the scheduler picks its thread, and its stack is copied just after the switch,
 * when the thread's memory is in reach and it has not yet run.
 */
#include "collectors/bpf/programs/waiting.h"

/* A CPU's pace is reviewed after this many copies, or as many periods. */
#define REVIEW 64ULL
#define LONGEST_STRATUM_NS 128000000

/* Many threads that each wait a little can exceed any rate. Their CPU then lengthens the strata. */
struct pace {
    __u64 reviewed_ns;
    __u32 copies, doublings;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct pace));
    __uint(max_entries, 1);
} paces SEC(".maps");

/* Keeps a CPU's copies between a half and two for each period. */
static __always_inline __u64 stratum_length(struct pace *pace, __u64 period_ns, __u64 now)
{
    __u64 elapsed = now - pace->reviewed_ns;

    if (pace->copies >= REVIEW || elapsed > 2 * REVIEW * period_ns) {
        if (elapsed > 2 * REVIEW * period_ns)
            pace->doublings -= pace->doublings > 0;
        else if (elapsed < REVIEW * period_ns / 2)
            pace->doublings += period_ns << pace->doublings <= LONGEST_STRATUM_NS / 2;
        pace->copies = 0;
        pace->reviewed_ns = now;
    }
    return period_ns << pace->doublings;
}

/* What a wait shorter than `length` stands for: usually nothing. */
static __noinline __u64 strata_weigh(struct strata *strata, __u64 wait_ns, __u64 length)
{
    __u64 weight = 0;

    /* It can hold the point that is due, the next, and a first one that only starts the strata. */
    for (int i = 0; i < 3 && wait_ns > strata->until_point; i++) {
        __u64 point = bpf_get_prandom_u32() * length >> 32;

        wait_ns -= strata->until_point;
        weight += strata->length;
        *strata = (struct strata){strata->after_point + point, length - point, length};
    }
    strata->until_point -= wait_ns;
    return weight;
}

/* A long wait always counts, at its true length. */
static __always_inline bool wait_choose(struct thread *thread, struct wait *wait, __u64 length)
{
    if (wait->blocked_ns + wait->queued_ns >= length)
        return true;
    wait->blocked_ns = strata_weigh(wait->blocked_on_io ? &thread->on_io : &thread->sleeping,
                                    wait->blocked_ns, length);
    wait->queued_ns = strata_weigh(&thread->queued, wait->queued_ns, length);
    return wait->blocked_ns + wait->queued_ns;
}

static __always_inline void wait_end(struct thread *thread, struct task_struct *task, __u64 now)
{
    const struct probe_settings *job = only_element(&settings);
    struct pace *pace = only_element(&paces);
    __u64 since = __sync_lock_test_and_set(&thread->since_ns, 0);

    /* A sweep on another CPU may just have counted up to a later moment. */
    if (!job || !pace || !since || since >= now)
        return;
    struct wait wait = wait_measure(thread, since, now);
    if (!wait_choose(thread, &wait, stratum_length(pace, job->period_ns, now)))
        return;
    struct capturer c = {only_element(&captures), task, NULL};
    /* The thread may have left the target since it was adopted. */
    if (!c.capture || job_membership(job, task) != MEMBER)
        return;
    pace->copies++;
    capture_wait(&c, job, &wait, since);
    c.capture->owner = task->pid;
}

SEC("tp_btf/sched_switch")
int profd_switch(__u64 *arguments)
{
    bool preempted = arguments[0];
    struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
    struct thread *thread = thread_find(previous);
    __u64 now = 0;

    if (thread) {
        now = bpf_ktime_get_ns();
        wait_begin(thread, previous, preempted ? TASK_RUNNING : previous->__state, now);
    }
    thread = thread_find(next);
    if (thread)
        wait_end(thread, next, now ? now : bpf_ktime_get_ns());
    return 0;
}

SEC("tp_btf/sched_wakeup")
int profd_wakeup(struct task_struct **arguments)
{
    struct thread *thread = thread_find(arguments[0]);

    if (thread && !thread->woken_ns)
        thread->woken_ns = bpf_ktime_get_ns();
    return 0;
}

static __always_inline int copy_chosen_stack(void *context)
{
    struct capturer c = {only_element(&captures), NULL, context};

    if (!c.capture || !c.capture->owner)
        return 0;
    const struct probe_settings *job = only_element(&settings);
    c.task = bpf_get_current_task_btf();
    if (job && c.capture->owner == (__u64)c.task->pid) {
        capture_user_state(&c, job->max_stack_bytes);
        capture_end(&c);
    }
    c.capture->owner = 0;
    return 0;
}

/* The loader takes one of these two. The tracepoint came in Linux 6.16. */
SEC("tp_btf/sched_exit_tp")
int profd_arrive(void *context)
{
    return copy_chosen_stack(context);
}

SEC("kprobe")
int profd_arrive_kprobe(void *context)
{
    return copy_chosen_stack(context);
}

static __always_inline int adopt_if_target(struct task_struct *task, __u32 state)
{
    const struct probe_settings *job = only_element(&settings);

    if (job && job_membership(job, task) != STRANGER)
        wait_adopt(task, state);
    return 0;
}

SEC("tp_btf/sched_process_fork")
int profd_fork(struct task_struct **arguments)
{
    return adopt_if_target(arguments[1], TASK_RUNNING);
}

/* The other threads of a process that moves are adopted by the next sweep. */
SEC("tp_btf/cgroup_attach_task")
int profd_move(struct task_struct **arguments)
{
    return adopt_if_target(arguments[2], arguments[2]->__state);
}
