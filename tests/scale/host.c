#include "tests/scale/host.h"

#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <ucontext.h>

#include "collectors/clock.h"
#include "collectors/descriptor.h"
#include "collectors/procfs.h"
#include "tests/scale/kernel.h"

#define DSOS_PER_PROGRAM 8
#define FUNCTIONS 64
#define STACKS 64
#define DEPTH 24

struct step {
    int (*take)(const struct step *rest);
};

struct mapped {
    struct memory_map map;
    int slot; /* which of a program's DSOs lies here, or -1 for what all processes map */
};

struct host {
    char *directory;
    struct host_size size;
    GRand *random;
    GArray *maps;               /* struct mapped */
    struct file_id *files;      /* of the DSOs */
    GByteArray *stacks[STACKS]; /* a sample from its registers on */
    uint32_t *pids;             /* of the living, by place */
    uint32_t started;
    GByteArray *body;
};

#define APPEND(bytes, type, ...)                                                                   \
    g_byte_array_append(bytes, (const void *)(type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}))

extern void *stack_end __asm__("__libc_stack_end");
static GByteArray *captured;

static int capture(const struct step *rest G_GNUC_UNUSED)
{
    static const int perf_order[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI,
                                     REG_RBP, REG_RSP, REG_RIP, REG_R8,  REG_R9,  REG_R10,
                                     REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    static ucontext_t context;
    getcontext(&context);
    const greg_t *registers = context.uc_mcontext.gregs;
    captured = APPEND(g_byte_array_new(), uint64_t, PERF_SAMPLE_REGS_ABI_64);
    for (size_t i = 0; i < G_N_ELEMENTS(perf_order); i++)
        APPEND(captured, uint64_t, registers[perf_order[i]]);

    /* Through /proc, since a sanitizer objects to reading other functions' frames. */
    size_t size = (uintptr_t)stack_end - registers[REG_RSP];
    auto_close int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    g_autofree uint8_t *bytes = g_malloc(size);
    if (pread(memory, bytes, size, registers[REG_RSP]) != (ssize_t)size)
        err(1, "reading the stack");
    APPEND(captured, uint64_t, size);
    g_byte_array_append(captured, bytes, size);
    APPEND(captured, uint64_t, size);
    return 0;
}

/* The stacks form a tree that forks at every fourth step. */
static unsigned function_at(unsigned stack, unsigned depth)
{
    return ((stack >> (DEPTH - 1 - depth) / 4) + 7 * depth) % FUNCTIONS;
}

static unsigned slot_at(unsigned depth)
{
    return depth * DSOS_PER_PROGRAM / DEPTH;
}

static char *dso_name(const struct host *host, unsigned number)
{
    return g_strdup_printf("%s/%u.so", host->directory, number);
}

static GByteArray *take_stack(const struct host *host, unsigned stack)
{
    struct step route[DEPTH + 1] = {[DEPTH] = {capture}};
    for (unsigned depth = 0; depth < DEPTH; depth++) {
        g_autofree char *path = dso_name(host, slot_at(depth));
        g_autofree char *name = g_strdup_printf("step_%02o", function_at(stack, depth));
        void *library = dlopen(path, RTLD_NOW);
        if (!library || !(route[depth].take = dlsym(library, name)))
            errx(1, "%s", dlerror());
    }
    route->take(route + 1);
    return g_steal_pointer(&captured);
}

/* Returns -1 for any other file. */
static int dso_number(const struct host *host, const char *path)
{
    return g_str_has_prefix(path, host->directory)
               ? (int)strtol(path + strlen(host->directory) + 1, NULL, 10)
               : -1;
}

static void note_map(const struct memory_map *map, void *context)
{
    struct host *host = context;
    struct mapped mapped = {*map, dso_number(host, map->path)};
    mapped.map.path = g_intern_string(map->path);
    g_array_append_val(host->maps, mapped);
}

struct host *host_new(const char *directory, struct host_size size)
{
    struct host *host = g_new(struct host, 1);
    *host = (struct host){.directory = g_strdup(directory),
                          .size = size,
                          .random = g_rand_new_with_seed(1),
                          .maps = g_array_new(false, false, sizeof(struct mapped)),
                          .files = g_new0(struct file_id, size.dsos),
                          .pids = g_new0(uint32_t, size.processes),
                          .body = g_byte_array_new()};
    for (unsigned i = 0; i < size.dsos; i++) {
        g_autofree char *path = dso_name(host, i);
        struct stat file;
        if (stat(path, &file) < 0)
            err(1, "%s", path);
        host->files[i] = (struct file_id){file.st_dev, file.st_ino, 0};
    }
    for (unsigned i = 0; i < STACKS; i++)
        host->stacks[i] = take_stack(host, i);
    procfs_read_maps(procfs_open(getpid(), getpid(), PROC_MAPS), note_map, host);
    return host;
}

void host_free(struct host *host)
{
    for (unsigned i = 0; i < STACKS; i++)
        g_byte_array_unref(host->stacks[i]);
    g_byte_array_unref(host->body);
    g_array_unref(host->maps);
    g_rand_free(host->random);
    g_free(host->pids);
    g_free(host->files);
    g_free(host->directory);
    g_free(host);
}

static unsigned first_dso_of(const struct host *host, uint32_t pid)
{
    return pid % (host->size.dsos / DSOS_PER_PROGRAM) * DSOS_PER_PROGRAM;
}

static void append_text(GByteArray *body, const char *text)
{
    g_byte_array_append(body, (const uint8_t *)text, strlen(text));
    g_byte_array_append(body, (uint8_t[8]){0}, 8 - body->len % 8);
}

/* A process's events are spread over the CPUs, as when it migrates. */
static void send_event(struct host *host, uint32_t type, uint16_t misc)
{
    APPEND(host->body, uint64_t, monotonic_ns());
    kernel_write(g_rand_int(host->random) % host->size.cpus, RING_PROCESSES, type, misc,
                 host->body);
    g_byte_array_set_size(host->body, 0);
}

static void send_task(struct host *host, uint32_t type, uint32_t pid)
{
    APPEND(host->body, uint32_t, pid, getpid(), pid, getpid(), 0, 0);
    send_event(host, type, 0);
}

static void send_map(struct host *host, uint32_t pid, const struct mapped *mapped)
{
    const struct memory_map *map = &mapped->map;
    unsigned number = first_dso_of(host, pid) + mapped->slot;
    g_autofree char *path = mapped->slot < 0 ? g_strdup(map->path) : dso_name(host, number);
    const struct file_id *file = mapped->slot < 0 ? &map->file : &host->files[number];
    APPEND(host->body, uint32_t, pid, pid);
    APPEND(host->body, uint64_t, map->start, map->end - map->start, map->file_offset);
    APPEND(host->body, uint32_t, major(file->device), minor(file->device));
    APPEND(host->body, uint64_t, file->inode, 0);
    APPEND(host->body, uint32_t, PROT_READ | PROT_EXEC, MAP_PRIVATE);
    append_text(host->body, path);
    send_event(host, PERF_RECORD_MMAP2, 0);
}

void host_start_processes(struct host *host, unsigned count)
{
    for (; count > 0; count--, host->started++) {
        uint32_t *place = &host->pids[host->started % host->size.processes];
        if (*place)
            send_task(host, PERF_RECORD_EXIT, *place);
        uint32_t pid = *place = FIRST_SYNTHETIC_PID + host->started;
        send_task(host, PERF_RECORD_FORK, pid);

        g_autofree char *comm = g_strdup_printf("program-%u", first_dso_of(host, pid));
        APPEND(host->body, uint32_t, pid, pid);
        append_text(host->body, comm);
        send_event(host, PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC);
        for (unsigned i = 0; i < host->maps->len; i++)
            send_map(host, pid, &g_array_index(host->maps, struct mapped, i));
    }
}

/* A number below `count`. The lowest sixteenth come up half of the time. */
static unsigned pick(struct host *host, unsigned count)
{
    return (unsigned)(count * pow(g_rand_double(host->random), 4));
}

void host_sample(struct host *host, unsigned count)
{
    for (unsigned i = 0; i < count * host->size.cpus; i++) {
        uint32_t pid = host->pids[pick(host, host->size.processes)];
        const GByteArray *stack = host->stacks[pick(host, STACKS)];
        /* The event's ID, the task, the time, the period, and no kernel frames. */
        APPEND(host->body, uint64_t, 0, (uint64_t)pid << 32 | pid, monotonic_ns(), 1, 0);
        g_byte_array_append(host->body, stack->data, stack->len);
        kernel_write(i % host->size.cpus, RING_SAMPLES, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER,
                     host->body);
        g_byte_array_set_size(host->body, 0);
    }
}

bool host_recognizes(const struct host *host, const struct profile *window, uint32_t stack)
{
    const struct profile_stack *found = profile_get_stack(window, stack);
    unsigned first_dso = first_dso_of(host, profile_get_task(window, found->task)->pid);
    unsigned depth = DEPTH, which = 0;
    for (uint32_t id = found->node; id; id = profile_get_node(window, id)->caller) {
        const struct profile_frame *frame =
            profile_get_frame(window, profile_get_node(window, id)->frame);
        const char *name = profile_get_string(window, frame->name);
        if (!g_str_has_prefix(name, "step_"))
            continue;
        unsigned function = strtoul(name + strlen("step_"), NULL, 8);
        if (depth-- == DEPTH)
            which = (function - function_at(0, depth)) % FUNCTIONS;
        const char *path =
            profile_get_string(window, profile_get_object(window, frame->object)->path);
        if (function != function_at(which, depth) ||
            dso_number(host, path) != (int)(first_dso + slot_at(depth)))
            return false;
    }
    return depth == 0 && !found->incomplete;
}
