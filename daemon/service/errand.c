#include "daemon/service/errand.h"

#include <glib-unix.h>
#include <semaphore.h>

#include "daemon/mailbox.h"

struct errand {
    errand_fn *run, *finish;
    void *data;
};

struct errand_runner {
    const char *name;
    GThread *thread;
    struct mailbox to_run; /* errands, and then the runner itself to stop */
    struct mailbox to_finish;
    guint watch;
    sem_t ran;
    unsigned unawaited; /* errands that `ran` has yet to be taken for */
};

static void *run_errands(void *context)
{
    struct errand_runner *runner = context;
    for (void *item; (item = mailbox_wait(&runner->to_run)) != runner;) {
        struct errand *errand = item;
        errand->run(errand->data);
        mailbox_post(&runner->to_finish, errand);
        sem_post(&runner->ran);
    }
    return NULL;
}

static gboolean finish_errand(G_GNUC_UNUSED int fd, G_GNUC_UNUSED GIOCondition ready, void *context)
{
    struct errand_runner *runner = context;
    g_autofree struct errand *errand = mailbox_take(&runner->to_finish);
    errand->finish(errand->data);
    return G_SOURCE_CONTINUE;
}

struct errand_runner *errand_runner_new(const char *name)
{
    struct errand_runner *runner = g_new0(struct errand_runner, 1);
    runner->name = name;
    if (mailbox_init(&runner->to_run) < 0 || mailbox_init(&runner->to_finish) < 0)
        g_error("there are too few file descriptors to start with");
    runner->watch = g_unix_fd_add(runner->to_finish.fd, G_IO_IN, finish_errand, runner);
    sem_init(&runner->ran, 0, 0);
    return runner;
}

void errand_runner_free(struct errand_runner *runner)
{
    mailbox_post(&runner->to_run, runner);
    if (runner->thread)
        g_thread_join(runner->thread);
    while (runner->to_finish.items.length)
        finish_errand(-1, G_IO_IN, runner);
    g_source_remove(runner->watch);
    mailbox_destroy(&runner->to_run, NULL);
    mailbox_destroy(&runner->to_finish, NULL);
    g_free(runner);
}

void errand_start(struct errand_runner *runner, errand_fn *run, errand_fn *finish, void *data)
{
    struct errand errand = {run, finish, data};
    runner->unawaited++;
    mailbox_post(&runner->to_run, g_memdup2(&errand, sizeof errand));
    if (!runner->thread)
        runner->thread = g_thread_new(runner->name, run_errands, runner);
}

void errand_runner_wait(struct errand_runner *runner, int timeout_ms)
{
    int64_t until_us = g_get_monotonic_time() + timeout_ms * G_TIME_SPAN_MILLISECOND;
    struct timespec until = {until_us / G_USEC_PER_SEC, until_us % G_USEC_PER_SEC * 1000};
    while (runner->unawaited && sem_clockwait(&runner->ran, CLOCK_MONOTONIC, &until) == 0)
        runner->unawaited--;
}
