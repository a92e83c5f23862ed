/* Opens a job's events, asking for the most and settling for what the kernel grants. */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/sysinfo.h>

#include "collectors/descriptor.h"
#include "collectors/privileged.h"
#include "collectors/sampler_internal.h"

#define MEBIBYTE (1U << 20)
#define MIN_RING_BYTES (64U << 10)
#define MIN_STACK_BYTES 8192U
#define MAX_STACK_BYTES 65528U /* a record's size has 16 bits */
/* A ring holds at least this part of a second, to ride out the reader's wait for a CPU. */
#define RINGS_PER_SECOND 32
/* A process that starts threads without pause passes its events on to them anyway. */
#define MAX_THREAD_LISTINGS 8

/* Finds out, on an event that is thrown away, which of the optional parts the kernel accepts. */
static int negotiate(struct sampler *sampler)
{
    struct event_request *request = &sampler->request;
    for (;;) {
        auto_close int fd = privileged_open_event(request, sampler->cgroup_fd);
        if (fd >= 0)
            return 0;
        if (fd == -EINVAL && request->count_lost) {
            request->count_lost = false;
        } else if (fd == -EACCES && !request->spec.exclude_kernel && !request->spec.exclude_user) {
            request->spec.exclude_kernel = sampler->info.user_only = true;
        } else {
            return fd;
        }
    }
}

static int open_ring(struct sampler *sampler, struct event_request request, struct ring *ring,
                     size_t size)
{
    auto_close int fd = privileged_open_event(&request, -1);
    if (fd < 0)
        return fd;
    int result = privileged_map_ring(ring, fd, size);
    if (result < 0)
        return result == -EPERM ? -ENOMEM : result;
    descriptor_steal(&fd);
    sampler->info.ring_bytes += size;
    return 0;
}

static int open_lane(struct sampler *sampler, struct lane *lane, size_t size)
{
    struct event_request request = sampler->request;
    request.cpu = (int32_t)lane->cpu;
    request.role = sampler->info.bpf ? EVENT_BPF_RING : EVENT_RING;
    request.watermark = size / 8;
    int result = open_ring(sampler, request, &lane->samples, size);
    if (result < 0)
        return result;

    /* A short process's files go with it, so every process event wakes the reader. */
    request.role = EVENT_RING;
    request.watermark = 1;
    return open_ring(sampler, request, &lane->processes, CLAMP(size / 8, 32U << 10, 256U << 10));
}

static void close_rings(struct sampler *sampler)
{
    for (size_t i = 0; i < sampler->info.lanes; i++) {
        ring_unmap(&sampler->lanes[i].samples);
        ring_unmap(&sampler->lanes[i].processes);
    }
    sampler->info.ring_bytes = 0;
}

static size_t wanted_ring_size(const struct sampler *sampler)
{
    size_t budget = (sampler->request.frequency > 250 ? 16 : 8) * MEBIBYTE;
    size_t size = sampler->info.bpf ? budget / 2 : budget / 4;
    while (size > budget / 8 && size * sampler->info.lanes > budget)
        size /= 2;
    return size;
}

/* Halves the rings until they fit within the locked-memory limit. */
static int open_rings(struct sampler *sampler)
{
    for (size_t size = wanted_ring_size(sampler);; size /= 2) {
        int result = 0;
        for (size_t i = 0; i < sampler->info.lanes && result == 0; i++)
            result = open_lane(sampler, &sampler->lanes[i], size);
        if (result != -ENOMEM || size == MIN_RING_BYTES)
            return result;
        close_rings(sampler);
    }
}

/* perf takes the whole requested size from the ring, however little of the stack is in use. */
static void choose_stack_copy(struct sampler *sampler)
{
    if (sampler->info.bpf) {
        sampler->request.stack_bytes = 0;
        return;
    }
    size_t share = sampler->lanes[0].samples.size * RINGS_PER_SECOND / sampler->request.frequency;
    sampler->info.stack_bytes = CLAMP(share, MIN_STACK_BYTES, MAX_STACK_BYTES) & ~7U;
    sampler->request.stack_bytes = sampler->info.stack_bytes;
}

static int open_into_ring(struct sampler *sampler, const struct event_request *request,
                          const struct ring *ring, GArray *events)
{
    int fd = privileged_open_event(request, sampler->cgroup_fd);
    if (fd < 0)
        return fd;
    g_array_append_val(events, fd);
    return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ? -errno : fd;
}

static int open_sample_events(struct sampler *sampler, struct event_request request)
{
    for (size_t i = 0; i < sampler->info.lanes; i++) {
        const struct lane *lane = &sampler->lanes[i];
        request.cpu = (int32_t)lane->cpu;
        int result = open_into_ring(sampler, &request, &lane->samples, sampler->sample_events);
        if (result >= 0 && sampler->info.bpf)
            result = privileged_attach_probe(sampler->probe, result);
        if (result < 0)
            return result;
    }
    return 0;
}

/* `tid` matters only for SCOPE_TREE. */
static int open_events(struct sampler *sampler, uint32_t tid)
{
    struct event_request request = sampler->request;
    request.tid = (int32_t)tid;
    int result = sampler->thread_samples ? open_sample_events(sampler, request) : 0;

    request.role = EVENT_PROCESSES;
    for (size_t i = 0; i < sampler->info.lanes && result >= 0; i++) {
        const struct lane *lane = &sampler->lanes[i];
        request.cpu = (int32_t)lane->cpu;
        result = open_into_ring(sampler, &request, &lane->processes, sampler->process_events);
        if (result >= 0 && !request.on_exec)
            ioctl(result, PERF_EVENT_IOC_ENABLE, 0);
    }
    return MIN(result, 0);
}

static GArray *list_threads(uint32_t pid)
{
    GArray *threads = g_array_new(false, false, sizeof(uint32_t));
    procfs_list_ids(procfs_open(pid, pid, PROC_THREADS), threads);
    return threads;
}

/* A thread that starts while its creator has no events yet shows up in the next listing. */
static int open_thread_events(struct sampler *sampler, uint32_t pid)
{
    g_autoptr(GHashTable) covered = g_hash_table_new(NULL, NULL);
    for (int listing = 0; listing < MAX_THREAD_LISTINGS; listing++) {
        unsigned before = g_hash_table_size(covered);
        g_autoptr(GArray) threads = list_threads(pid);
        for (unsigned i = 0; i < threads->len; i++) {
            uint32_t tid = g_array_index(threads, uint32_t, i);
            int result =
                g_hash_table_add(covered, GUINT_TO_POINTER(tid)) ? open_events(sampler, tid) : 0;
            if (result < 0 && result != -ESRCH)
                return result;
        }
        if (g_hash_table_size(covered) == before)
            break;
        sampler->may_duplicate |= listing > 0 && sampler->thread_samples;
    }
    return sampler->process_events->len > 0 ? 0 : -ESRCH;
}

static int open_tree_events(struct sampler *sampler, const struct sampler_options *options)
{
    int result = open_thread_events(sampler, options->pid);
    for (guint i = 0; result == 0 && options->family && i < options->family->len; i++) {
        uint32_t pid = g_array_index(options->family, uint32_t, i);
        result = pid == options->pid ? 0 : open_thread_events(sampler, pid);
        /* One that has changed its privileges has left the tree. */
        result = result == -EACCES ? 0 : result;
    }
    return result;
}

static int negotiate_for_process(struct sampler *sampler, uint32_t pid)
{
    /* The main thread may have exited while others run on. */
    g_autoptr(GArray) threads = list_threads(pid);
    int result = -ESRCH;
    for (unsigned i = 0; i < threads->len && result == -ESRCH; i++) {
        sampler->request.tid = g_array_index(threads, int32_t, i);
        result = negotiate(sampler);
    }
    return result;
}

/* Finds out whether the target may be sampled, and how. */
static int find_terms(struct sampler *sampler, const struct sampler_options *options)
{
    if (sampler->info.lanes == 0 || sampler->machine == MACHINE_UNKNOWN)
        return -ENOSYS;
    if (options->frequency > procfs_kernel_setting("perf_event_max_sample_rate", UINT32_MAX))
        return -ERANGE;
    if (options->scope == SCOPE_CGROUP) {
        sampler->cgroup_fd = open(options->cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (sampler->cgroup_fd < 0)
            return -EBADF;
    }

    sampler->request.cpu = (int32_t)sampler->lanes[0].cpu;
    return options->scope == SCOPE_TREE ? negotiate_for_process(sampler, options->pid)
                                        : negotiate(sampler);
}

/*
 * A timer of a thread's own starts afresh in each new thread, so it misses short ones, and it is
 * reprogrammed at each switch. With a probe to pick out the tree, each CPU's timer serves instead.
 * Other events adapt their period to their rate, which must then be the target's alone.
 */
static int open_target(struct sampler *sampler, const struct sampler_options *options)
{
    bool tree = options->scope == SCOPE_TREE, running = options->time != TIME_WAITING;
    const struct event_type *type = event_spec_type(&options->event);
    bool filtered = sampler->info.bpf && strcmp(type->name, DEFAULT_EVENT) == 0;
    sampler->thread_samples = running && tree && !filtered;

    int result = tree ? open_tree_events(sampler, options) : open_events(sampler, 0);
    if (result < 0 || !running || sampler->thread_samples)
        return result;
    struct event_request request = sampler->request;
    request.scope = tree ? SCOPE_MACHINE : options->scope;
    return open_sample_events(sampler, request);
}

static int open_all(struct sampler *sampler, const struct sampler_options *options)
{
    int result = open_rings(sampler);
    if (result == 0 && sampler->info.bpf)
        result = sampler_connect_probe(sampler);
    if (result < 0)
        return result;

    choose_stack_copy(sampler);
    perf_event_describe(&sampler->request, &sampler->sample_attr);
    perf_event_describe(&(struct event_request){.role = EVENT_PROCESSES}, &sampler->process_attr);
    return open_target(sampler, options);
}

/* Running time can do without a probe, and waits cannot. */
static int try_probe(struct sampler *sampler, const struct sampler_options *options)
{
    const struct event_spec *event = &options->event;
    if (sampler->info.waits && (event->exclude_kernel || event->exclude_user ||
                                !event_type_is_clock(event_spec_type(event))))
        return -EDOM;
    int result = sampler->info.user_only ? -EPERM : -ECANCELED;
    if (options->bpf && !sampler->info.user_only)
        result = sampler_load_probe(sampler, options, wanted_ring_size(sampler) / 2);
    return sampler->info.waits ? result : 0;
}

static bool set_up(struct sampler *sampler, const struct sampler_options *options, GError **error)
{
    int result = find_terms(sampler, options);
    if (result == -EACCES && sampler->info.waits) {
        sampler_explain_no_waits(-EPERM, error);
        return false;
    }
    if (result == 0 && (result = try_probe(sampler, options)) < 0) {
        sampler_explain_no_waits(result, error);
        return false;
    }
    if (result == 0)
        result = open_all(sampler, options);
    if (result < 0)
        sampler_explain_refusal(options, result, error);
    return result == 0;
}

/* Never 0. It has only to differ from those of the jobs that run at the same time. */
static uint64_t new_tree_tag(void)
{
    return (uint64_t)g_random_int() << 32 | g_random_int() | 1;
}

static GArray *descriptor_array_new(void)
{
    GArray *descriptors = g_array_new(false, false, sizeof(int));
    g_array_set_clear_func(descriptors, (GDestroyNotify)descriptor_clear);
    return descriptors;
}

struct sampler *sampler_new(const struct sampler_options *options, GError **error)
{
    g_autoptr(GArray) cpus = procfs_online_cpus();
    struct sampler *sampler = g_new(struct sampler, 1);
    *sampler = (struct sampler){
        .info = {.lanes = cpus->len, .waits = options->time != TIME_RUNNING},
        .lanes = g_new0(struct lane, cpus->len),
        .machine = machine_of_kernel(),
        .cgroup_fd = -1,
        .probe = -1,
        .request = {.role = EVENT_SAMPLES,
                    .scope = options->scope,
                    .on_exec = options->on_exec,
                    .count_lost = true,
                    .tree_tag = options->scope == SCOPE_TREE ? new_tree_tag() : 0,
                    .spec = options->event,
                    .frequency = options->frequency,
                    .kernel_frames = MIN(procfs_kernel_setting("perf_event_max_stack", 0),
                                         SAMPLE_MAX_KERNEL_FRAMES),
                    .stack_bytes = MIN_STACK_BYTES},
        .sample_events = descriptor_array_new(),
        .process_events = descriptor_array_new(),
    };
    for (unsigned i = 0; i < cpus->len; i++)
        sampler->lanes[i].cpu = g_array_index(cpus, uint32_t, i);

    if (set_up(sampler, options, error))
        return sampler;
    sampler_free(sampler);
    return NULL;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    g_array_unref(sampler->sample_events);
    g_array_unref(sampler->process_events);
    if (sampler->probe >= 0)
        privileged_free_probe(sampler->probe);
    close_rings(sampler);
    for (size_t i = 0; i < sampler->info.lanes; i++) {
        g_clear_pointer(&sampler->lanes[i].thread_events, g_hash_table_unref);
        g_clear_pointer(&sampler->lanes[i].partial_wait, g_byte_array_unref);
    }
    descriptor_clear(&sampler->cgroup_fd);
    g_free(sampler->lanes);
    g_free(sampler);
}

const struct sampler_info *sampler_info(const struct sampler *sampler)
{
    return &sampler->info;
}

static void switch_samples(struct sampler *sampler, unsigned long command)
{
    for (unsigned i = 0; i < sampler->sample_events->len; i++)
        ioctl(g_array_index(sampler->sample_events, int, i), command, 0);
}

bool sampler_start(struct sampler *sampler, GError **error)
{
    int result = sampler->info.waits ? privileged_start_waits(sampler->probe) : 0;
    if (result < 0)
        sampler_explain_no_waits(result, error);
    else if (!(sampler->thread_samples && sampler->request.on_exec))
        switch_samples(sampler, PERF_EVENT_IOC_ENABLE);
    return result == 0;
}

void sampler_stop(struct sampler *sampler)
{
    switch_samples(sampler, PERF_EVENT_IOC_DISABLE);
}
