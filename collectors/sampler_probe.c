/* A sampler's use of BPF. */
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>

#include "collectors/bpf/waits.h"
#include "collectors/clock.h"
#include "collectors/descriptor.h"
#include "collectors/privileged.h"
#include "collectors/sampler_internal.h"

/* In version 2, a cgroup's id is its directory's inode. */
static int find_cgroup_id(int directory, uint64_t *id)
{
    struct statfs system;
    struct stat status;
    if (fstatfs(directory, &system) < 0 || system.f_type != CGROUP2_SUPER_MAGIC ||
        fstat(directory, &status) < 0)
        return -EMEDIUMTYPE;
    *id = status.st_ino;
    return 0;
}

int sampler_load_probe(struct sampler *sampler, const struct sampler_options *options,
                       size_t stack_bytes)
{
    uint32_t last_cpu = sampler->lanes[sampler->info.lanes - 1].cpu;
    struct probe_options wanted = {
        .cpu_count = MAX(last_cpu + 1, (uint32_t)get_nprocs_conf()),
        .max_stack_bytes = MIN(PROBE_MAX_STACK_BYTES, stack_bytes),
        .samples = options->time != TIME_WAITING,
        .wait_ns = sampler->info.waits ? NS_PER_SECOND / options->frequency : 0,
        .tree_tag = sampler->request.tree_tag,
    };
    if (sampler->info.waits && options->scope == SCOPE_CGROUP) {
        int result = find_cgroup_id(sampler->cgroup_fd, &wanted.cgroup_id);
        if (result < 0)
            return result;
    }
    sampler->probe = privileged_new_probe(&wanted);
    sampler->info.bpf = sampler->probe >= 0;
    sampler->info.stack_bytes = wanted.max_stack_bytes;
    return MIN(sampler->probe, 0);
}

int sampler_connect_probe(struct sampler *sampler)
{
    for (size_t i = 0; i < sampler->info.lanes; i++) {
        struct lane *lane = &sampler->lanes[i];
        lane->partial_wait = g_byte_array_new();
        ioctl(lane->samples.fd, PERF_EVENT_IOC_ENABLE, 0);
        int result = privileged_set_probe_output(sampler->probe, lane->cpu, lane->samples.fd);
        if (result < 0 || (result = perf_event_id(lane->samples.fd, &lane->probe_id)) < 0)
            return result;
    }
    return 0;
}

bool sampler_sweep_waits(struct sampler *sampler, uint64_t until_ns, sample_fn *deliver,
                         void *context)
{
    auto_close int buffer = privileged_open_sweep_buffer(sampler->probe);
    auto_close int sweep = privileged_open_sweep(sampler->probe, until_ns);
    return waits_sweep(sweep, buffer, sampler->machine, deliver, context) == 0;
}
