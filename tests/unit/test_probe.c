/* The probe on the real kernel: this thread samples its own page faults and checks the copies. */
#include "tests/unit/unit.h"

#include <alloca.h>
#include <errno.h>
#include <glib.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "collectors/bpf/extras.h"
#include "collectors/bpf/kernel_names.h"
#include "collectors/bpf/probe.h"

#define KB ((size_t)1024)
#define RING_SIZE (4096 * KB)
#define MARK 0x6d61726b65642121ULL

/* The sanitizers would move variables off the stack, or touch what is meant to stay missing. */
#define ON_STACK __attribute__((noinline, no_sanitize("address", "thread")))

static struct {
    struct probe *probe;
    int cpu, output, event;
    struct perf_event_mmap_page *ring;
    char *fresh_page;
    struct sample sample;
} rig;

static int event_open(uint64_t config, uint64_t sample_type, pid_t pid)
{
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = config,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IDENTIFIER | sample_type,
        .disabled = pid == 0,
    };
    int event = syscall(SYS_perf_event_open, &attr, pid, rig.cpu, -1, PERF_FLAG_FD_CLOEXEC);

    assert_true(event >= 0);
    return event;
}

static void watch_this_thread(void)
{
    rig.event = event_open(PERF_COUNT_SW_PAGE_FAULTS, 0, 0);
    assert_int_equal(ioctl(rig.event, PERF_EVENT_IOC_SET_OUTPUT, rig.output), 0);
    assert_int_equal(probe_attach(rig.probe, rig.event), 0);
}

static void start(void)
{
    rig.cpu = sched_getcpu();
    const struct probe_options options = {
        .samples = true, .cpu_count = rig.cpu + 1, .max_stack_bytes = 1024 * KB};
    cpu_set_t here;

    if (geteuid() != 0 || sizeof(void *) == 4) {
        print_message("BPF needs root and a 64-bit host\n");
        skip();
    }
    CPU_ZERO(&here);
    CPU_SET(rig.cpu, &here);
    assert_int_equal(sched_setaffinity(0, sizeof(here), &here), 0);
    assert_int_equal(probe_new(&options, &rig.probe), 0);
    rig.output = event_open(PERF_COUNT_SW_BPF_OUTPUT, PERF_SAMPLE_RAW, -1);
    rig.ring =
        mmap(NULL, RING_SIZE + getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, rig.output, 0);
    rig.fresh_page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(rig.ring != MAP_FAILED && rig.fresh_page != MAP_FAILED);
    assert_int_equal(probe_set_output(rig.probe, rig.cpu, rig.output), 0);
    watch_this_thread();
}

static int stop(void **state)
{
    (void)state;
    if (rig.probe) {
        probe_free(g_steal_pointer(&rig.probe));
        close(rig.event);
        close(rig.output);
        munmap(rig.ring, RING_SIZE + getpagesize());
        munmap(rig.fresh_page, 1);
    }
    return 0;
}

ON_STACK static void take_sample(void)
{
    ioctl(rig.event, PERF_EVENT_IOC_ENABLE, 0);
    *(volatile char *)rig.fresh_page = 1;
    ioctl(rig.event, PERF_EVENT_IOC_DISABLE, 0);
}

/* Decodes the ring's first sample. Returns how many bytes of memory came with it. */
static size_t read_sample(void)
{
    const uint8_t *data = (const uint8_t *)rig.ring + rig.ring->data_offset;
    const size_t raw_at = sizeof(struct perf_event_header) + sizeof(uint64_t);
    struct extras extras = {0};
    size_t total = 0;

    for (size_t at = 0, size;; at += size) {
        assert_true(at < rig.ring->data_head);
        size = ((const struct perf_event_header *)(data + at))->size;
        if (size == raw_at)
            break;
        extras_add(&extras, data + at + raw_at + 4, *(const uint32_t *)(data + at + raw_at));
    }
    extras_apply(&extras, &rig.sample);
    assert_int_equal(rig.sample.abi, SAMPLE_ABI_64);
    for (size_t i = 0; i < rig.sample.region_count; i++)
        total += rig.sample.regions[i].size;
    return total;
}

static const uint8_t *copy_of(uint64_t address)
{
    for (size_t i = 0; i < rig.sample.region_count; i++) {
        const struct sample_region *region = &rig.sample.regions[i];

        if (address - region->start < region->size)
            return region->bytes + (address - region->start);
    }
    return NULL;
}

static uint64_t mark_address;

static void assert_mark_copied(void)
{
    const uint64_t mark = MARK;

    assert_non_null(copy_of(mark_address));
    assert_memory_equal(copy_of(mark_address), &mark, sizeof(mark));
}

ON_STACK static void under_array(size_t size, bool written, void (*leaf)(void))
{
    volatile char *array = alloca(size);
    uintptr_t page = getpagesize(), first = ((uintptr_t)array + page) & -page;

    for (size_t i = 0; i < size; i += KB)
        array[i] = 1;
    if (!written)
        madvise((void *)first, (size - page) & -page, MADV_DONTNEED);
    leaf();
    array[0] = 0;
}

ON_STACK static void under_mark(size_t size, bool written, void (*leaf)(void))
{
    volatile uint64_t mark = MARK;

    mark_address = (uintptr_t)&mark;
    under_array(size, written, leaf);
    mark = 0; /* NOLINT(clang-analyzer-core.StackAddressEscape): it is only looked for in a copy */
}

static void shallow_sample_is_small_and_has_red_zone_and_code(void **state)
{
    const char *secret = environ[0] ? environ[0] : program_invocation_name;

    (void)state;
    start();
    under_mark(8, true, take_sample);
    assert_in_range(read_sample(), 256, 8 * KB);
    assert_mark_copied();
    assert_non_null(copy_of(rig.sample.regions[0].start - 8));
    assert_non_null(copy_of((uintptr_t)take_sample + 32));
    assert_null(copy_of((uintptr_t)secret));
}

static void deep_stack_is_whole(void **state)
{
    (void)state;
    start();
    under_mark(900 * KB, true, take_sample);
    assert_in_range(read_sample(), 900 * KB, 910 * KB);
    assert_mark_copied();
}

static void deeper_stack_is_cut_at_the_limit(void **state)
{
    (void)state;
    start();
    under_mark(2048 * KB, true, take_sample);
    assert_in_range(read_sample(), 1016 * KB, 1025 * KB);
    assert_null(copy_of(mark_address));
}

static void holes_are_skipped(void **state)
{
    (void)state;
    start();
    under_mark(600 * KB, false, take_sample);
    assert_in_range(read_sample(), 0, 4 * getpagesize() + 8 * KB);
    assert_mark_copied();
}

static void *sample_thread(void *unused)
{
    close(rig.event);
    watch_this_thread();
    under_mark(300 * KB, false, take_sample);
    return unused;
}

static void thread_stack_is_whole(void **state)
{
    pthread_t thread;

    (void)state;
#ifdef __SANITIZE_THREAD__
    print_message("ThreadSanitizer puts a megabyte of its own atop each thread's stack\n");
    skip();
#endif
    start();
    assert_int_equal(pthread_create(&thread, NULL, sample_thread, NULL), 0);
    pthread_join(thread, NULL);
    assert_in_range(read_sample(), 0, 4 * getpagesize() + 128 * KB);
    assert_mark_copied();
}

static void on_signal(int number)
{
    (void)number;
    take_sample();
}

static void raise_signal(void)
{
    raise(SIGUSR1);
}

static void handler_brings_the_interrupted_stack(void **state)
{
    g_autofree char *memory = g_malloc(128 * KB);
    const stack_t alternate = {.ss_sp = memory, .ss_size = 128 * KB - 24};
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    stack_t before;

    (void)state;
    start();
    sigaltstack(&alternate, &before);
    sigaction(SIGUSR1, &action, NULL);
    under_mark(100 * KB, true, raise_signal);
    sigaltstack(&before, NULL);
    read_sample();
    assert_in_range(rig.sample.regions[0].start, (uintptr_t)memory, (uintptr_t)memory + 128 * KB);
    assert_mark_copied();
}

static size_t coroutine_depth;

static void coroutine_main(void)
{
    under_mark(coroutine_depth, true, take_sample);
}

/* Runs on the first 256 KB of a written mapping, and returns the size of the copy. */
static size_t sample_coroutine(size_t mapping_size, size_t depth)
{
    size_t guard = getpagesize(), size = mapping_size + 2 * guard;
    char *memory = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ucontext_t caller, coroutine;

    start();
    mprotect(memory + guard, mapping_size, PROT_READ | PROT_WRITE);
    memset(memory + guard, 1, MIN(mapping_size, 2048 * KB));
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = memory + guard, .ss_size = 256 * KB};
    coroutine.uc_link = &caller;
    coroutine_depth = depth;
    makecontext(&coroutine, coroutine_main, 0);
    swapcontext(&caller, &coroutine);
    munmap(memory, size);
    return read_sample();
}

static void coroutine_in_its_own_mapping_is_whole(void **state)
{
    (void)state;
    assert_in_range(sample_coroutine(256 * KB, 200 * KB), 200 * KB, 204 * KB);
    assert_mark_copied();
}

static void coroutine_in_an_arena_is_bounded(void **state)
{
    (void)state;
    assert_in_range(sample_coroutine(64 * KB * KB, 20 * KB), 20 * KB, 65 * KB);
    assert_mark_copied();
}

static void kernel_addresses_get_their_names(void **state)
{
    g_autofree char *symbols = NULL;
    struct kernel_names *names;
    struct kernel_name found[2];

    (void)state;
    start();
    assert_true(g_file_get_contents("/proc/kallsyms", &symbols, NULL, NULL));
    const char *line = strstr(symbols, " T vfs_read\n") - 16;
    const uint64_t addresses[] = {g_ascii_strtoull(line, NULL, 16) + 8, 4096};

    assert_int_equal(kernel_names_new(&names), 0);
    assert_int_equal(kernel_names_look_up(names, addresses, 2, found), 0);
    assert_string_equal(found[0].text, "vfs_read");
    assert_string_equal(found[1].text, "");
    kernel_names_free(names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(shallow_sample_is_small_and_has_red_zone_and_code, stop),
        cmocka_unit_test_teardown(deep_stack_is_whole, stop),
        cmocka_unit_test_teardown(deeper_stack_is_cut_at_the_limit, stop),
        cmocka_unit_test_teardown(holes_are_skipped, stop),
        cmocka_unit_test_teardown(thread_stack_is_whole, stop),
        cmocka_unit_test_teardown(handler_brings_the_interrupted_stack, stop),
        cmocka_unit_test_teardown(coroutine_in_its_own_mapping_is_whole, stop),
        cmocka_unit_test_teardown(coroutine_in_an_arena_is_bounded, stop),
        cmocka_unit_test_teardown(kernel_addresses_get_their_names, stop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
