#include "tests/scale/kernel.h"

#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "collectors/clock.h"
#include "collectors/descriptor.h"
#include "collectors/privileged.h"
#include "collectors/sampler.h"
#include "daemon/mailbox.h"

/* Seldom, since polling takes time from a worker wherever every core has one. */
#define POLL_US 4000

/* Declares both sides of the linker's --wrap. */
#define WRAP(name)                                                                                 \
    __typeof__(name) real_##name __asm__("__real_" #name), fake_##name __asm__("__wrap_" #name)

WRAP(procfs_online_cpus);
WRAP(procfs_open);
WRAP(kill);
WRAP(ioctl);
WRAP(epoll_watch);
WRAP(privileged_open_event);
WRAP(privileged_map_ring);
WRAP(privileged_acquire_view);
WRAP(sampler_read_samples);

static unsigned cpu_count;
static uint64_t draining_ns;
static _Atomic uint64_t last_read_ns;
static GPtrArray *rings; /* in the order of mapping: each CPU's samples, then its processes */

void kernel_set_cpus(unsigned count)
{
    cpu_count = count;
    rings = g_ptr_array_new();
}

GArray *fake_procfs_online_cpus(void)
{
    GArray *cpus = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t cpu = 0; cpu < cpu_count; cpu++)
        g_array_append_val(cpus, cpu);
    return cpus;
}

static uint32_t real_pid(uint32_t pid)
{
    return pid < FIRST_SYNTHETIC_PID ? pid : (uint32_t)getpid();
}

int fake_procfs_open(uint32_t pid, uint32_t tid, enum proc_file file)
{
    return real_procfs_open(real_pid(pid), real_pid(tid), file);
}

int fake_kill(pid_t pid, int number)
{
    return real_kill(number == 0 ? (pid_t)real_pid(pid) : pid, number);
}

int fake_privileged_acquire_view(uint32_t pid)
{
    return real_privileged_acquire_view(real_pid(pid));
}

int fake_privileged_open_event(const struct event_request *request G_GNUC_UNUSED,
                               int cgroup_fd G_GNUC_UNUSED)
{
    return or_errno(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
}

int fake_ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    return _IOC_TYPE(request) == _IOC_TYPE(PERF_EVENT_IOC_ENABLE)
               ? 0
               : real_ioctl(fd, request, argument);
}

/* Polling a perf event takes its news away, and polling an eventfd does not. */
int fake_epoll_watch(int epoll, int fd)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    return or_errno(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
}

int fake_privileged_map_ring(struct ring *ring, int fd, size_t size)
{
    auto_close int memory = memfd_create("ring", MFD_CLOEXEC);
    if (ftruncate(memory, (off_t)ring_mapping_size(size)) < 0 || ring_map(ring, memory, size) < 0)
        return -ENOMEM;
    ring->fd = fd;
    g_ptr_array_add(rings, ring);
    return 0;
}

void fake_sampler_read_samples(struct sampler *sampler, size_t lane, sample_fn *deliver,
                               void *context)
{
    real_sampler_read_samples(sampler, lane, deliver, context);
    last_read_ns = monotonic_ns();
}

static struct ring *ring_of(unsigned cpu, enum ring_use use)
{
    return rings->pdata[2 * cpu + use];
}

static uint64_t put(struct ring *ring, uint64_t position, const void *bytes, size_t size)
{
    size_t offset = position % ring->size, first = MIN(size, ring->size - offset);
    memcpy((uint8_t *)ring->data + offset, bytes, first);
    memcpy((uint8_t *)ring->data, (const uint8_t *)bytes + first, size - first);
    return position + size;
}

void kernel_write(unsigned cpu, enum ring_use use, uint32_t type, uint16_t misc,
                  const GByteArray *body)
{
    struct ring *ring = ring_of(cpu, use);
    struct perf_event_header header = {type, misc, sizeof header + body->len};
    /* A reader takes a ring that is nearly full for one that has overflowed. */
    if (ring_room(ring) < ring->size / 8)
        kernel_flush(use);
    uint64_t head = put(ring, ring_head(ring), &header, sizeof header);
    head = put(ring, head, body->data, body->len);
    __atomic_store_n(&ring->control->data_head, head, __ATOMIC_RELEASE);
}

void kernel_flush(enum ring_use use)
{
    uint64_t start_ns = monotonic_ns();
    for (unsigned cpu = 0; cpu < cpu_count; cpu++)
        eventfd_write(ring_of(cpu, use)->fd, 1);
    for (unsigned cpu = 0; cpu < cpu_count; cpu++)
        while (ring_room(ring_of(cpu, use)) < ring_of(cpu, use)->size)
            g_usleep(POLL_US);
    if (use == RING_SAMPLES)
        draining_ns += MAX(last_read_ns, start_ns) - start_ns;
}

uint64_t kernel_draining_ns(void)
{
    return draining_ns;
}
