/* The process that holds the capabilities. It trusts nothing in a request. */
#include <fcntl.h>
#include <glib.h>
#include <sys/mman.h>

#include "collectors/capability.h"
#include "collectors/descriptor.h"
#include "collectors/privileged_wire.h"
#include "collectors/ring.h"
#include "collectors/target_files.h"

#define MAX_RING_SIZE (64 << 20)
#define MAX_PROBES 256

/* `fd` came with the request, and is closed afterwards. */
typedef int handler_fn(const struct helper_request *request, int fd);

static void *held_ring = MAP_FAILED;
static size_t held_ring_size;
static struct probe *probes[MAX_PROBES];

static int open_event(const struct helper_request *request, int cgroup_fd)
{
    return perf_event_create(&request->event, cgroup_fd);
}

static int drop_ring(const struct helper_request *request G_GNUC_UNUSED, int fd G_GNUC_UNUSED)
{
    if (held_ring != MAP_FAILED)
        munmap(held_ring, held_ring_size);
    held_ring = MAP_FAILED;
    return 0;
}

/* Only the first mapping of a ring counts against the locked-memory limit. */
static int hold_ring(const struct helper_request *request, int fd)
{
    uint64_t id;
    drop_ring(request, fd);
    /* Without this the charge would stay with the helper after the ring is gone. */
    if (!has_capability(CAP_IPC_LOCK))
        return -EPERM;
    if (request->ring_size > MAX_RING_SIZE || perf_event_id(fd, &id) < 0)
        return -EINVAL;
    held_ring_size = ring_mapping_size(request->ring_size);
    held_ring = mmap(NULL, held_ring_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return held_ring == MAP_FAILED ? -errno : 0;
}

static int open_proc(const struct helper_request *request, int fd G_GNUC_UNUSED)
{
    /* A directory would lead to the rest of /proc, and its names are no secret. */
    if (request->proc_file == PROC_THREADS)
        return -EACCES;
    return procfs_open(request->pid, request->tid, request->proc_file);
}

static int open_kallsyms(const struct helper_request *request G_GNUC_UNUSED, int fd G_GNUC_UNUSED)
{
    return or_errno(open("/proc/kallsyms", O_RDONLY | O_CLOEXEC));
}

static int acquire_view(const struct helper_request *request, int fd G_GNUC_UNUSED)
{
    return target_view_acquire(request->pid);
}

static int release_view(const struct helper_request *request, int fd G_GNUC_UNUSED)
{
    target_view_release(request->view);
    return 0;
}

static int open_elf(const struct helper_request *request, int fd G_GNUC_UNUSED)
{
    return target_open_elf(request->view, request->path);
}

static int open_mapping(const struct helper_request *request, int fd G_GNUC_UNUSED)
{
    return target_open_mapping(request->pid, &request->map, request->view);
}

static int open_perf_map(const struct helper_request *request, int fd G_GNUC_UNUSED)
{
    return target_open_perf_map(request->view, request->pid);
}

static int copy_vdso(const struct helper_request *request, int fd G_GNUC_UNUSED)
{
    return target_copy_vdso(request->pid);
}

static int new_probe(const struct helper_request *request, int fd G_GNUC_UNUSED)
{
    int number = 0;
    while (number < MAX_PROBES && probes[number])
        number++;
    if (number == MAX_PROBES)
        return -EMFILE;
    int result = probe_new(&request->probe_options, &probes[number]);
    return result < 0 ? result : number;
}

static struct probe *find_probe(const struct helper_request *request)
{
    return request->probe >= 0 && request->probe < MAX_PROBES ? probes[request->probe] : NULL;
}

static int free_probe(const struct helper_request *request, int fd G_GNUC_UNUSED)
{
    if (find_probe(request))
        g_clear_pointer(&probes[request->probe], probe_free);
    return 0;
}

static int set_probe_output(const struct helper_request *request, int fd)
{
    struct probe *probe = find_probe(request);
    return probe ? probe_set_output(probe, request->cpu, fd) : -EINVAL;
}

static int attach_probe(const struct helper_request *request, int fd)
{
    struct probe *probe = find_probe(request);
    return probe ? probe_attach(probe, fd) : -EINVAL;
}

static int start_waits(const struct helper_request *request, int fd G_GNUC_UNUSED)
{
    struct probe *probe = find_probe(request);
    return probe ? probe_start_waits(probe) : -EINVAL;
}

static int open_sweep_buffer(const struct helper_request *request, int fd G_GNUC_UNUSED)
{
    struct probe *probe = find_probe(request);
    return probe ? probe_open_sweep_buffer(probe) : -EINVAL;
}

static int open_sweep(const struct helper_request *request, int fd G_GNUC_UNUSED)
{
    struct probe *probe = find_probe(request);
    return probe ? probe_open_sweep(probe, request->until_ns) : -EINVAL;
}

/* Returns a descriptor that holds the names. */
static int name_kernel(const struct helper_request *request, int fd G_GNUC_UNUSED)
{
    static struct kernel_names *program;
    static struct kernel_name names[KERNEL_NAME_BATCH];
    if (request->address_count > KERNEL_NAME_BATCH)
        return -EINVAL;
    int result = program ? 0 : kernel_names_new(&program);
    if (result == 0)
        result = kernel_names_look_up(program, request->addresses, request->address_count, names);
    return result < 0 ? result : descriptor_holding(names, request->address_count * sizeof *names);
}

static const struct {
    handler_fn *handle;
    bool returns_descriptor;
} handlers[HELPER_OPERATION_COUNT] = {
    [HELPER_OPEN_EVENT] = {open_event, true},
    [HELPER_HOLD_RING] = {hold_ring, false},
    [HELPER_DROP_RING] = {drop_ring, false},
    [HELPER_OPEN_PROC] = {open_proc, true},
    [HELPER_OPEN_KALLSYMS] = {open_kallsyms, true},
    [HELPER_ACQUIRE_VIEW] = {acquire_view, false},
    [HELPER_RELEASE_VIEW] = {release_view, false},
    [HELPER_OPEN_ELF] = {open_elf, true},
    [HELPER_OPEN_MAPPING] = {open_mapping, true},
    [HELPER_OPEN_PERF_MAP] = {open_perf_map, true},
    [HELPER_COPY_VDSO] = {copy_vdso, true},
    [HELPER_NEW_PROBE] = {new_probe, false},
    [HELPER_FREE_PROBE] = {free_probe, false},
    [HELPER_SET_PROBE_OUTPUT] = {set_probe_output, false},
    [HELPER_ATTACH_PROBE] = {attach_probe, false},
    [HELPER_START_WAITS] = {start_waits, false},
    [HELPER_OPEN_SWEEP_BUFFER] = {open_sweep_buffer, true},
    [HELPER_OPEN_SWEEP] = {open_sweep, true},
    [HELPER_NAME_KERNEL] = {name_kernel, true},
};

static bool serve_request(int socket)
{
    struct helper_request request;
    auto_close int received = -1;
    if (wire_receive(socket, &request, sizeof request, &received) < 0 ||
        request.operation >= HELPER_OPERATION_COUNT)
        return false;
    request.path[sizeof request.path - 1] = '\0';
    request.map.path = request.path;

    int result = handlers[request.operation].handle(&request, received);
    auto_close int returned = handlers[request.operation].returns_descriptor ? result : -1;
    return wire_send(socket, &result, sizeof result, returned) == 0;
}

void helper_serve(int socket)
{
    while (serve_request(socket))
        continue;
}
