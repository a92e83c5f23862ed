#include "collectors/perf_event.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "collectors/clock.h"
#include "collectors/descriptor.h"
#include "collectors/machine.h"

static bool describe_samples(const struct event_request *request, struct perf_event_attr *attr)
{
    const struct event_type *type = event_spec_type(&request->spec);
    if (!type || request->frequency == 0)
        return false;

    attr->type = type->type;
    attr->config = type->config;
    attr->sample_type =
        PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD;
    if (request->stack_bytes > 0) {
        attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr->sample_regs_user = machine_registers(machine_of_kernel())->mask;
        attr->sample_stack_user = request->stack_bytes;
    }
    attr->precise_ip = request->spec.precise;
    attr->exclude_user = request->spec.exclude_user;
    attr->exclude_kernel = request->spec.exclude_kernel;
    attr->exclude_callchain_user = 1;
    attr->exclude_callchain_kernel = attr->exclude_kernel;
    if (!attr->exclude_kernel)
        attr->sample_type |= PERF_SAMPLE_CALLCHAIN;

    attr->sample_max_stack = request->kernel_frames;
    /* Most hardware counters refuse these two. */
    attr->exclude_hv = attr->exclude_idle = type->type == PERF_TYPE_SOFTWARE;
    /* Precise counters cannot run inside a guest. */
    attr->exclude_guest = attr->precise_ip > 0;

    attr->freq = !event_type_is_clock(type);
    attr->sample_period = attr->freq ? request->frequency : NS_PER_SECOND / request->frequency;
    return true;
}

bool perf_event_describe(const struct event_request *request, struct perf_event_attr *attr)
{
    *attr = (struct perf_event_attr){
        .size = sizeof *attr,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .exclude_kernel = 1,
        .disabled = 1,
        .read_format = request->count_lost ? PERF_FORMAT_LOST : 0,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    if (request->role == EVENT_RING || request->role == EVENT_BPF_RING) {
        attr->watermark = 1;
        attr->wakeup_watermark = request->watermark;
    } else if (request->scope == SCOPE_TREE) {
        attr->inherit = 1;
        attr->enable_on_exec = request->on_exec;
    }

    switch (request->role) {
    case EVENT_RING:
        return true;
    case EVENT_BPF_RING:
        attr->config = PERF_COUNT_SW_BPF_OUTPUT;
        attr->sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_RAW;
        attr->sample_period = 1;
        attr->exclude_kernel = 0;
        return true;
    case EVENT_SAMPLES:
        return describe_samples(request, attr);
    case EVENT_PROCESSES:
        /* mmap2 alone gives no records. build_id stays off: it would replace the inode. */
        attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = 1;
        attr->config1 = request->tree_tag;
        attr->sample_id_all = 1;
        attr->sample_type = PERF_SAMPLE_TIME;
        return true;
    }
    return false;
}

int perf_event_create(const struct event_request *request, int cgroup_fd)
{
    struct perf_event_attr attr;
    if (!perf_event_describe(request, &attr))
        return -EINVAL;

    int target = -1;
    unsigned long flags = PERF_FLAG_FD_CLOEXEC;
    if (request->role == EVENT_RING) {
        /* An ordinary user may watch only their own processes, such as this one. */
        target = request->scope == SCOPE_TREE ? 0 : -1;
    } else if (request->role != EVENT_BPF_RING && request->scope == SCOPE_TREE) {
        target = request->tid;
    } else if (request->role != EVENT_BPF_RING && request->scope == SCOPE_CGROUP) {
        target = cgroup_fd;
        flags |= PERF_FLAG_PID_CGROUP;
    }
    return or_errno(syscall(SYS_perf_event_open, &attr, target, request->cpu, -1, flags));
}

int perf_event_id(int fd, uint64_t *id)
{
    return or_errno(ioctl(fd, PERF_EVENT_IOC_ID, id));
}
