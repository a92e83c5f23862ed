#include "collectors/bpf/wait_probe.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <glib.h>

#include "collectors/bpf/programs/waits.skel.h"
#include "collectors/descriptor.h"

struct wait_probe {
    struct waits_bpf *object;
    struct probe_settings settings;
};

static int publish_settings(const struct wait_probe *probe)
{
    const uint32_t zero = 0;

    return bpf_map_update_elem(bpf_map__fd(probe->object->maps.settings), &zero, &probe->settings,
                               BPF_ANY);
}

static int load(struct wait_probe *probe, uint32_t cpu_count)
{
    struct waits_bpf *object = probe->object = waits_bpf__open();
    if (!object)
        return -errno;
    bool has_tracepoint = libbpf_find_vmlinux_btf_id("sched_exit_tp", BPF_TRACE_RAW_TP) > 0;

    bpf_program__set_autoload(object->progs.profd_arrive, has_tracepoint);
    bpf_program__set_autoload(object->progs.profd_arrive_kprobe, !has_tracepoint);
    bpf_program__set_autoload(object->progs.profd_move, probe->settings.cgroup_id != 0);
    bpf_map__set_max_entries(object->maps.outputs, cpu_count);

    int error = waits_bpf__load(object);
    return error ? error : publish_settings(probe);
}

int wait_probe_new(const struct probe_settings *settings, uint32_t cpu_count,
                   struct wait_probe **probe)
{
    struct wait_probe *created = g_new0(struct wait_probe, 1);

    libbpf_set_print(NULL);
    created->settings = *settings;
    int error = load(created, cpu_count);
    if (error)
        wait_probe_free(created);
    else
        *probe = created;
    return error;
}

void wait_probe_free(struct wait_probe *probe)
{
    if (probe)
        waits_bpf__destroy(probe->object);
    g_free(probe);
}

int wait_probe_set_output(struct wait_probe *probe, uint32_t cpu, int event)
{
    return bpf_map_update_elem(bpf_map__fd(probe->object->maps.outputs), &cpu, &event, BPF_ANY);
}

/* The first function to run in the task that was switched to. GCC usually renames it. */
static int attach_kprobe(struct waits_bpf *object)
{
    static const char *const names[] = {"finish_task_switch.isra.0", "finish_task_switch"};

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        object->links.profd_arrive_kprobe =
            bpf_program__attach_kprobe(object->progs.profd_arrive_kprobe, false, names[i]);
        if (object->links.profd_arrive_kprobe)
            return 0;
    }
    return -errno;
}

int wait_probe_start(struct wait_probe *probe)
{
    struct waits_bpf *object = probe->object;
    int error =
        bpf_program__autoload(object->progs.profd_arrive_kprobe) ? attach_kprobe(object) : 0;

    if (error || (error = waits_bpf__attach(object)))
        return error;

    /* The first sweep adopts the threads that are there already, and has nothing to report. */
    auto_close int sweep = wait_probe_open_sweep(probe, 0);
    uint32_t size;
    return sweep < 0 ? sweep : or_errno(read(sweep, &size, sizeof(size)));
}

int wait_probe_open_sweep_buffer(struct wait_probe *probe)
{
    return or_errno(fcntl(bpf_map__fd(probe->object->maps.sweep_buffer), F_DUPFD_CLOEXEC, 0));
}

int wait_probe_open_sweep(struct wait_probe *probe, uint64_t until_ns)
{
    const struct bpf_link *link = probe->object->links.profd_sweep;

    probe->settings.sweep_until_ns = until_ns;
    int error = link ? publish_settings(probe) : -EINVAL;
    return error ? error : bpf_iter_create(bpf_link__fd(link));
}
