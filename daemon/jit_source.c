#include "daemon/jit_source.h"

#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collectors/clock.h"
#include "collectors/descriptor.h"
#include "collectors/privileged.h"
#include "daemon/refcount.h"

#define MAX_ANCESTORS 4
/* A runtime that writes a map as it goes starts it early. Later ones are found in naming. */
#define FIRST_LOOK_NS (20 * NS_PER_MS)
#define LAST_LOOK_NS (3 * NS_PER_SECOND)
/* Both a process's start and a file's times are only as fine as the scheduler's tick. */
#define TICK_NS (10 * NS_PER_MS)

struct jit_source {
    refcount references;
    uint32_t pid;
    struct jit_source *parent;
    unsigned ancestors;
    uint64_t forked_ns;
    atomic_bool bound;

    pthread_mutex_t lock;
    struct view *view;
    uint32_t own_pid;
    uint64_t born_ns;
    uint64_t looked_ns, patience_ns; /* for the map */
    struct jit_file *map, *dump;
    _Atomic int next_dump; /* a descriptor, left here so that the tracker need not wait */
};

struct jit_source *jit_source_new(uint32_t pid, struct jit_source *parent, uint64_t born_ns)
{
    struct jit_source *source = g_new(struct jit_source, 1);
    if (parent && parent->ancestors >= MAX_ANCESTORS)
        parent = NULL;
    *source = (struct jit_source){
        .references = 1,
        .pid = pid,
        .parent = parent ? jit_source_ref(parent) : NULL,
        .ancestors = parent ? parent->ancestors + 1 : 0,
        .forked_ns = born_ns,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .own_pid = pid,
        .born_ns = born_ns,
        .patience_ns = FIRST_LOOK_NS,
        .next_dump = -1,
    };
    return source;
}

struct jit_source *jit_source_ref(struct jit_source *source)
{
    refcount_take(&source->references);
    return source;
}

void jit_source_unref(struct jit_source *source)
{
    if (!source || !refcount_drop(&source->references))
        return;
    jit_source_add_dump(source, -1);
    jit_file_free(source->map);
    jit_file_free(source->dump);
    view_unref(source->view);
    jit_source_unref(source->parent);
    g_free(source);
}

static int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * (int64_t)NS_PER_SECOND + now.tv_nsec;
}

/* The last number of NSpid is the one in the innermost namespace. */
static void read_own_pid(uint32_t pid, uint32_t *own_pid)
{
    g_autofree char *status = procfs_read_text(privileged_open_proc(pid, pid, PROC_STATUS));
    char *line = status ? strstr(status, "\nNSpid:\t") : NULL;
    if (line) {
        line[1 + strcspn(line + 1, "\n")] = '\0';
        *own_pid = g_ascii_strtoull(strrchr(line, '\t'), NULL, 10);
    }
}

static void read_birth(uint32_t pid, uint64_t *born_ns)
{
    enum {
        START_TIME_AFTER_NAME = 20
    };
    g_autofree char *text = procfs_read_text(privileged_open_proc(pid, pid, PROC_STAT));
    const char *name_end = text ? strrchr(text, ')') : NULL;
    g_auto(GStrv) fields = g_strsplit(name_end ? name_end : "", " ", 0);
    if (g_strv_length(fields) <= START_TIME_AFTER_NAME)
        return;
    int64_t since_boot_ns = g_ascii_strtoll(fields[START_TIME_AFTER_NAME], NULL, 10) *
                            (int64_t)(NS_PER_SECOND / sysconf(_SC_CLK_TCK));
    *born_ns = MAX(clock_ns(CLOCK_MONOTONIC) - (clock_ns(CLOCK_BOOTTIME) - since_boot_ns), 0);
}

bool jit_source_bind(struct jit_source *source, struct view *inherited)
{
    if (atomic_exchange(&source->bound, true))
        return false;
    pthread_mutex_lock(&source->lock);
    source->view = view_acquire(source->pid);
    if (!source->view)
        source->view = view_ref(inherited);
    read_own_pid(source->pid, &source->own_pid);
    read_birth(source->pid, &source->born_ns);
    pthread_mutex_unlock(&source->lock);
    return true;
}

void jit_source_add_dump(struct jit_source *source, int fd)
{
    auto_close int replaced = atomic_exchange(&source->next_dump, fd);
}

/* Nobody removes these files, so one may be left from an earlier process with the same PID. */
static bool is_stale(const struct jit_source *source, const struct stat *file)
{
    int64_t born_ns = clock_ns(CLOCK_REALTIME) - (int64_t)(monotonic_ns() - source->born_ns);
    double written_ns =
        (double)file->st_mtim.tv_sec * NS_PER_SECOND + (double)file->st_mtim.tv_nsec;
    return written_ns < (double)(born_ns - (int64_t)TICK_NS);
}

static bool is_deleted(const struct jit_file *file)
{
    struct stat status;
    return fstat(jit_file_fd(file), &status) == 0 && status.st_nlink == 0;
}

static void look_for_map(struct jit_source *source)
{
    if (!source->view || (source->map && !is_deleted(source->map)))
        return;

    uint64_t now_ns = monotonic_ns();
    auto_close int fd = privileged_open_perf_map(view_number(source->view), source->own_pid);
    struct stat file;
    if (fstat(fd, &file) == 0 && !is_stale(source, &file)) {
        uint64_t absent_ns = source->map ? 0 : source->looked_ns;
        jit_file_free(source->map);
        source->map = jit_file_new(descriptor_steal(&fd), JIT_PERF_MAP, absent_ns);
    }
    source->looked_ns = now_ns;
}

static void adopt_dump(struct jit_source *source)
{
    int fd = atomic_exchange(&source->next_dump, -1);
    if (fd < 0)
        return;
    jit_file_free(source->dump);
    source->dump = jit_file_new(fd, JIT_DUMP, 0);
}

bool jit_source_poll(struct jit_source *source)
{
    if (source->references == 1)
        return false;

    pthread_mutex_lock(&source->lock);
    if (!source->map && monotonic_ns() - source->looked_ns >= source->patience_ns) {
        look_for_map(source);
        source->patience_ns *= 2;
    }
    /* A jitdump dates its records itself, and can wait until names are wanted. */
    if (source->map)
        jit_file_update(source->map);
    bool again = source->map || source->patience_ns <= LAST_LOOK_NS;
    pthread_mutex_unlock(&source->lock);
    return again;
}

bool jit_source_has_file(struct jit_source *source)
{
    pthread_mutex_lock(&source->lock);
    adopt_dump(source);
    look_for_map(source);
    bool found = source->map || source->dump;
    pthread_mutex_unlock(&source->lock);
    return found || (source->parent && jit_source_has_file(source->parent));
}

struct inquiry {
    struct jit_sample *samples;
    names_fn *receive;
    void *context;
};

static void pass_on_inherited(size_t index, const struct source_name *names, size_t depth,
                              void *context)
{
    struct inquiry *inquiry = context;
    inquiry->samples[index].inherited = true;
    inquiry->receive(index, names, depth, inquiry->context);
}

static void ask_parent(const struct jit_source *source, struct inquiry *inquiry, size_t count)
{
    g_autofree struct jit_sample *at_fork = g_new(struct jit_sample, count);
    for (size_t i = 0; i < count; i++)
        at_fork[i] = (struct jit_sample){.address = inquiry->samples[i].address,
                                         .taken = {source->forked_ns, source->forked_ns}};
    jit_source_name(source->parent, at_fork, count, pass_on_inherited, inquiry);
}

void jit_source_name(struct jit_source *source, const struct jit_sample *samples, size_t count,
                     names_fn *receive, void *context)
{
    g_autofree struct jit_sample *own = g_memdup2(samples, count * sizeof *samples);
    if (source->parent)
        ask_parent(source, &(struct inquiry){own, receive, context}, count);

    pthread_mutex_lock(&source->lock);
    adopt_dump(source);
    look_for_map(source);
    if (source->map)
        jit_file_name(source->map, own, count, receive, context);
    if (source->dump)
        jit_file_name(source->dump, own, count, receive, context);
    pthread_mutex_unlock(&source->lock);
}
