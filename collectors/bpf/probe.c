#include "collectors/bpf/probe.h"

#include <glib.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "collectors/bpf/programs/sampler.light.h"
#include "collectors/bpf/wait_probe.h"
#include "collectors/descriptor.h"

/* Either half may be missing. */
struct probe {
    struct sampler_bpf *sampler;
    struct wait_probe *waits;
};

static int map_set(const struct bpf_map_desc *map, uint32_t key, const void *value)
{
    return or_errno(skel_map_update_elem(map->map_fd, &key, value, BPF_ANY));
}

static int load_sampler(struct probe *probe, const struct probe_settings *settings,
                        uint32_t cpu_count)
{
    probe->sampler = sampler_bpf__open();
    if (!probe->sampler)
        return -ENOMEM;
    probe->sampler->maps.outputs.max_entries = cpu_count;
    int error = sampler_bpf__load(probe->sampler);
    return error ? error : map_set(&probe->sampler->maps.settings, 0, settings);
}

static int load(struct probe *probe, const struct probe_options *options)
{
    struct stat pid_namespace;

    /* The programs know x86-64 and aarch64. */
    if (sizeof(void *) < sizeof(uint64_t))
        return -EOPNOTSUPP;
    if (stat("/proc/self/ns/pid", &pid_namespace) < 0)
        return -errno;

    const struct probe_settings settings = {
        .cgroup_id = options->cgroup_id,
        .tree_tag = options->tree_tag,
        .pid_namespace = pid_namespace.st_ino,
        .max_stack_bytes = MIN(options->max_stack_bytes, PROBE_MAX_STACK_BYTES),
        .period_ns = options->wait_ns,
    };
    int error = options->samples ? load_sampler(probe, &settings, options->cpu_count) : 0;
    if (!error && options->wait_ns)
        error = wait_probe_new(&settings, options->cpu_count, &probe->waits);
    return error;
}

int probe_new(const struct probe_options *options, struct probe **probe)
{
    struct probe *created = g_new0(struct probe, 1);

    int error = load(created, options);
    if (error)
        probe_free(created);
    else
        *probe = created;
    return error;
}

void probe_free(struct probe *probe)
{
    if (!probe)
        return;
    wait_probe_free(probe->waits);
    sampler_bpf__destroy(probe->sampler);
    g_free(probe);
}

int probe_set_output(struct probe *probe, uint32_t cpu, int event)
{
    int error = probe->sampler ? map_set(&probe->sampler->maps.outputs, cpu, &event) : 0;

    return error || !probe->waits ? error : wait_probe_set_output(probe->waits, cpu, event);
}

int probe_attach(struct probe *probe, int event)
{
    if (!probe->sampler)
        return -EINVAL;
    return or_errno(
        ioctl(event, PERF_EVENT_IOC_SET_BPF, probe->sampler->progs.profd_sample.prog_fd));
}

int probe_start_waits(struct probe *probe)
{
    return probe->waits ? wait_probe_start(probe->waits) : -EINVAL;
}

int probe_open_sweep_buffer(struct probe *probe)
{
    return probe->waits ? wait_probe_open_sweep_buffer(probe->waits) : -EINVAL;
}

int probe_open_sweep(struct probe *probe, uint64_t until_ns)
{
    return probe->waits ? wait_probe_open_sweep(probe->waits, until_ns) : -EINVAL;
}
