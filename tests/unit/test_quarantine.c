/* Each way of dying in a parser, in a child, and what its successor then makes of the file. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "unwind/dso_file.h"
#include "unwind/quarantine.h"

#define TICK_MS 40
#define BINARY "/bin/true"

typedef void fate_fn(struct dso *dso);

static struct dso *start(const char *path)
{
    quarantine_start(open(".", O_PATH), TICK_MS);
    return dso_cache_add_file(dso_cache_new(SIZE_MAX), open(path, O_RDONLY), "/a\nb",
                              (struct dso_origin){0});
}

static void *parse(void *fate)
{
    struct dso *dso = start(BINARY);
    quarantine_enter(dso);
    (*(fate_fn **)fate)(dso);
    _exit(0);
}

/* Returns the signal that ended it, or 0. */
static int run_child(fate_fn *fate)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        for (int number = 1; number < NSIG; number++)
            signal(number, SIG_DFL);
        pthread_t thread;
        pthread_create(&thread, NULL, parse, &fate);
        pthread_join(thread, NULL);
    }
    waitpid(child, &status, 0);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

static void end_if_refused(struct dso *dso)
{
    if (!dso_open_elf(dso) && !dso_build_id(dso) && !g_strcmp0(quarantine_summary(), "/a?b") &&
        dso_open_elf(start("/bin/false")))
        raise(SIGKILL);
}

static void check(fate_fn *fate, int signal_number, bool set_aside)
{
    unlink(QUARANTINE_FILE);
    assert_int_equal(run_child(fate), signal_number);
    assert_int_equal(access(QUARANTINE_FILE, F_OK) == 0, set_aside);
    assert_int_equal(run_child(end_if_refused) == SIGKILL, set_aside);
    unlink(QUARANTINE_FILE);
}

static void fault(struct dso *dso G_GNUC_UNUSED)
{
    *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}

static void fault_without_descriptors(struct dso *dso)
{
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){dso_fd(dso) + 1, dso_fd(dso) + 1});
    fault(dso);
}

static void give_up(struct dso *dso G_GNUC_UNUSED)
{
    abort();
}

static void recurse(struct dso *dso)
{
    static fate_fn *volatile again = recurse;
    again(dso);
    again(dso);
}

static void spin(struct dso *dso G_GNUC_UNUSED)
{
    for (;;)
        g_get_monotonic_time();
}

static void a_death_in_a_parser_sets_the_file_aside(void **state G_GNUC_UNUSED)
{
    check(fault, SIGSEGV, true);
    check(fault_without_descriptors, SIGSEGV, true);
    check(give_up, SIGABRT, true);
    check(recurse, SIGSEGV, true);
    check(spin, SIGABRT, true);
}

static void fault_afterwards(struct dso *dso)
{
    quarantine_leave();
    fault(dso);
}

static void be_killed(struct dso *dso G_GNUC_UNUSED)
{
    pid_t process = getpid(), thread = gettid();
    if (fork() == 0)
        _exit(tgkill(process, thread, SIGABRT));
    pause();
}

static void work_and_wait(struct dso *dso)
{
    while (clock() < CLOCKS_PER_SEC / 1000 * 4 * TICK_MS) {
        quarantine_enter(dso);
        quarantine_leave();
    }
    g_usleep(G_TIME_SPAN_MILLISECOND * 4 * TICK_MS);
}

static void nothing_else_does(void **state G_GNUC_UNUSED)
{
    check(fault_afterwards, SIGSEGV, false);
    check(be_killed, SIGABRT, false);
    check(work_and_wait, 0, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_death_in_a_parser_sets_the_file_aside),
                                       cmocka_unit_test(nothing_else_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
