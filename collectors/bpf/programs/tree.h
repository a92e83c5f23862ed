/*
 * Whether a task belongs to a job's process tree.
 *
 * The events that report the tree's mappings are inherited by all that it starts, and carry the
 * job's tag. A task is in the tree if it has one. So nothing has to follow forks, and the kernel's
 * rules hold: a job can wait for an exec, and a set-user-ID program leaves the tree.
 */
#pragma once

#include "collectors/bpf/programs/kernel.h"

/* Each profiler of a task gives it an event or two for each CPU. */
#define MAX_TASK_EVENTS 8192

enum membership {
    STRANGER,
    MEMBER_AFTER_EXEC,
    MEMBER,
};

struct tag_search {
    const struct list_head *head, *entry;
    __u64 tag, membership;
};

static long try_next_event(__u32 index, struct tag_search *search)
{
    const struct list_head *entry = search->entry;

    (void)index;
    search->entry = entry = BPF_CORE_READ(entry, next);
    if (!entry || entry == search->head)
        return 1;
    const struct perf_event *event =
        (const void *)entry - bpf_core_field_offset(struct perf_event, event_entry);
    if (BPF_CORE_READ(event, attr.config1) != search->tag)
        return 0;
    bool enabled = (int)BPF_CORE_READ(event, state) >= PERF_EVENT_STATE_INACTIVE;
    search->membership = MEMBER_AFTER_EXEC + enabled;
    return 1;
}

static __always_inline enum membership tree_membership(const struct task_struct *task, __u64 tag)
{
    const struct task_struct___two_contexts *old = (const void *)task;
    const struct perf_event_context *events = bpf_core_field_exists(task->perf_event_ctxp)
                                                  ? BPF_CORE_READ(task, perf_event_ctxp)
                                                  : BPF_CORE_READ(old, perf_event_ctxp[1]);
    if (!events)
        return STRANGER;
    struct tag_search search = {&events->event_list, &events->event_list, tag, STRANGER};

    bpf_loop(MAX_TASK_EVENTS, try_next_event, &search, 0);
    return search.membership;
}
