/*
 * A note is a line "INODE SIZE CTIME PATH". The device is left out, since its number changes with a
 * reboot and from one container of an image to the next.
 */
#include "unwind/quarantine.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "unwind/dso_private.h"
#include "unwind/thread_timer.h"

#define MAX_FILE_BYTES (1 << 20)
#define MAX_NOTED_PATH 512
#define IDENTITY_SIZE 64
#define HANDLER_STACK_BYTES (64 << 10)

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};

static struct {
    int directory_fd;
    unsigned tick_ms;
    GHashTable *identities; /* NULL until started */
    char *summary;
    struct sigaction replaced[NSIG];
} quarantine;

struct watch {
    const struct dso *volatile dso;
    volatile sig_atomic_t progressed;
    unsigned depth;
    bool started, has_timer;
    timer_t timer;
    void *handler_stack;
};

static _Thread_local struct watch watch;

/* snprintf() may not be called in a signal handler. */
static char *put_number(char *out, uint64_t number)
{
    for (int shift = 60; shift >= 0; shift -= 4)
        *out++ = "0123456789abcdef"[number >> shift & 15];
    *out++ = ' ';
    return out;
}

static char *put_identity(char *out, const struct stat *file)
{
    out = put_number(put_number(out, file->st_ino), file->st_size);
    return put_number(out, file->st_ctim.tv_sec * UINT64_C(1000000000) + file->st_ctim.tv_nsec);
}

static void put_line(int fd, char *line, char *end, const char *path)
{
    for (size_t i = 0; path[i] && i < MAX_NOTED_PATH; i++)
        *end++ = g_ascii_isprint(path[i]) ? path[i] : '?';
    *end++ = '\n';
    if (write(fd, line, end - line) > 0)
        fsync(fd);
}

static void note(const struct dso *dso, const char *complaint)
{
    char line[IDENTITY_SIZE + MAX_NOTED_PATH + 1];
    if (!dso->image) {
        close(dso->fd); /* in case there is no other descriptor to be had */
        int fd = openat(quarantine.directory_fd, QUARANTINE_FILE,
                        O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0640);
        put_line(fd, line, put_identity(line, &dso->status), dso->path);
    }
    put_line(STDERR_FILENO, line, stpcpy(line, complaint), dso->path);
}

static void on_fatal_signal(int number, siginfo_t *info, void *context G_GNUC_UNUSED)
{
    bool is_fault = info->si_code > 0;
    /* A signal from outside, such as the watchdog's, is no file's doing. */
    if (watch.dso && (is_fault || info->si_pid == getpid()))
        note(watch.dso, "profd: crashed while reading ");
    sigaction(number, &quarantine.replaced[number], NULL);
    /* A fault happens again by itself, with the address that a sanitizer wants to report. */
    if (!is_fault || number == SIGTRAP)
        raise(number);
}

static void on_tick(int number G_GNUC_UNUSED)
{
    if (watch.dso && !watch.progressed) {
        note(watch.dso, "profd: hung while reading ");
        watch.dso = NULL;
        abort();
    }
    watch.progressed = false;
}

static void end_watch(void *data)
{
    struct watch *ended = data;
    if (ended->has_timer)
        timer_delete(ended->timer);
    if (ended->handler_stack)
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    g_free(ended->handler_stack);
}

static void start_watch(void)
{
    static GPrivate at_thread_exit = G_PRIVATE_INIT(end_watch);
    g_private_set(&at_thread_exit, &watch);
    watch.started = true;
    watch.has_timer = thread_timer_start(&watch.timer, SIGPROF, quarantine.tick_ms);

    /* Endless recursion leaves no stack for the handler. A sanitizer brings one of its own. */
    stack_t present;
    if (sigaltstack(NULL, &present) == 0 && present.ss_flags & SS_DISABLE) {
        watch.handler_stack = g_malloc(HANDLER_STACK_BYTES);
        sigaltstack(&(stack_t){.ss_sp = watch.handler_stack, .ss_size = HANDLER_STACK_BYTES}, NULL);
    }
}

void quarantine_enter(const struct dso *dso)
{
    if (!watch.started && quarantine.identities)
        start_watch();
    watch.progressed = true;
    if (watch.depth++ == 0)
        watch.dso = dso;
}

void quarantine_leave(void)
{
    watch.progressed = true;
    if (--watch.depth == 0)
        watch.dso = NULL;
}

static void read_notes(int fd)
{
    char line[IDENTITY_SIZE + MAX_NOTED_PATH + 1];
    size_t length = put_identity(line, &(struct stat){0}) - line;
    g_autofree char *latest = NULL;
    lseek(fd, -MAX_FILE_BYTES, SEEK_END);
    FILE *notes = fdopen(fd, "r");
    while (fgets(line, sizeof line, notes)) {
        if (strlen(g_strchomp(line)) <= length)
            continue;
        g_hash_table_add(quarantine.identities, g_strndup(line, length));
        g_free(latest);
        latest = g_strdup(line + length);
    }
    fclose(notes);

    unsigned count = g_hash_table_size(quarantine.identities);
    quarantine.summary =
        count > 1 ? g_strdup_printf("%s and %u more", latest, count - 1) : g_strdup(latest);
}

void quarantine_start(int directory_fd, unsigned tick_ms)
{
    quarantine.directory_fd = directory_fd;
    quarantine.tick_ms = tick_ms;
    quarantine.identities = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    int fd = openat(directory_fd, QUARANTINE_FILE, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0)
        read_notes(fd);

    struct sigaction action = {.sa_sigaction = on_fatal_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < G_N_ELEMENTS(fatal_signals); i++)
        sigaction(fatal_signals[i], &action, &quarantine.replaced[fatal_signals[i]]);
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART}, NULL);
}

bool quarantine_holds(const struct stat *file)
{
    char identity[IDENTITY_SIZE];
    *put_identity(identity, file) = '\0';
    return quarantine.identities && g_hash_table_contains(quarantine.identities, identity);
}

const char *quarantine_summary(void)
{
    return quarantine.summary;
}
