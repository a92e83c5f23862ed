#include "collectors/bpf/probe.h"

#include <errno.h>
#include <glib.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>

#include "collectors/bpf/programs/sampler.light.h"
#include "collectors/bpf/settings.h"

struct probe {
    struct sampler_bpf *sampler;
};

static int map_set(const struct bpf_map_desc *map, uint32_t key, const void *value)
{
    return skel_map_update_elem(map->map_fd, &key, value, BPF_ANY) < 0 ? -errno : 0;
}

static int sampler_load(struct sampler_bpf *sampler, const struct probe_options *options)
{
    const struct probe_settings settings = {
        .max_stack_bytes = MIN(options->max_stack_bytes, PROBE_MAX_STACK_BYTES),
    };

    sampler->maps.outputs.max_entries = options->cpu_count;
    int error = sampler_bpf__load(sampler);
    return error ? error : map_set(&sampler->maps.settings, 0, &settings);
}

int probe_new(const struct probe_options *options, struct probe **probe)
{
#if !defined(__x86_64__) && !defined(__aarch64__)
    return -EOPNOTSUPP;
#endif
    struct probe *new = g_new0(struct probe, 1);

    new->sampler = sampler_bpf__open();
    int error = new->sampler ? sampler_load(new->sampler, options) : -ENOMEM;
    if (error)
        probe_free(new);
    else
        *probe = new;
    return error;
}

void probe_free(struct probe *probe)
{
    if (probe)
        sampler_bpf__destroy(probe->sampler);
    g_free(probe);
}

int probe_set_output(struct probe *probe, uint32_t cpu, int event)
{
    return map_set(&probe->sampler->maps.outputs, cpu, &event);
}

int probe_attach(struct probe *probe, int event)
{
    int program = probe->sampler->progs.profd_sample.prog_fd;

    return ioctl(event, PERF_EVENT_IOC_SET_BPF, program) < 0 ? -errno : 0;
}
