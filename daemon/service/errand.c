#include "daemon/service/errand.h"

#include <glib-unix.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct errand {
    GList link;
    errand_fn *run, *finish;
    void *data;
};

struct errand_runner {
    const char *name;
    GThread *thread;
    int ran_fd;
    guint source;

    pthread_mutex_t lock; /* of the rest */
    pthread_cond_t changed;
    GQueue waiting; /* the first may be running */
    GQueue ran;
    bool stopping;
};

static void *run_errands(void *data)
{
    struct errand_runner *runner = data;
    pthread_mutex_lock(&runner->lock);
    while (!runner->stopping || runner->waiting.length) {
        struct errand *errand = g_queue_peek_head(&runner->waiting);
        if (!errand) {
            pthread_cond_wait(&runner->changed, &runner->lock);
            continue;
        }
        pthread_mutex_unlock(&runner->lock);
        errand->run(errand->data);
        pthread_mutex_lock(&runner->lock);
        g_queue_push_tail_link(&runner->ran, g_queue_pop_head_link(&runner->waiting));
        pthread_cond_broadcast(&runner->changed);
        eventfd_write(runner->ran_fd, 1);
    }
    pthread_mutex_unlock(&runner->lock);
    return NULL;
}

static gboolean finish_errands(int fd, G_GNUC_UNUSED GIOCondition condition, void *data)
{
    struct errand_runner *runner = data;
    eventfd_read(fd, &(eventfd_t){0});
    pthread_mutex_lock(&runner->lock);
    GQueue ran = runner->ran;
    g_queue_init(&runner->ran);
    pthread_mutex_unlock(&runner->lock);

    for (GList *link; (link = g_queue_pop_head_link(&ran));) {
        g_autofree struct errand *errand = link->data;
        errand->finish(errand->data);
    }
    return G_SOURCE_CONTINUE;
}

struct errand_runner *errand_runner_new(const char *name)
{
    struct errand_runner *runner = g_new0(struct errand_runner, 1);
    runner->name = name;
    runner->ran_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    runner->source = g_unix_fd_add(runner->ran_fd, G_IO_IN, finish_errands, runner);
    pthread_mutex_init(&runner->lock, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&runner->changed, &attributes);
    return runner;
}

void errand_runner_free(struct errand_runner *runner)
{
    pthread_mutex_lock(&runner->lock);
    runner->stopping = true;
    pthread_cond_broadcast(&runner->changed);
    pthread_mutex_unlock(&runner->lock);
    if (runner->thread)
        g_thread_join(runner->thread);
    finish_errands(runner->ran_fd, G_IO_IN, runner);
    g_source_remove(runner->source);
    close(runner->ran_fd);
    g_free(runner);
}

void errand_start(struct errand_runner *runner, errand_fn *run, errand_fn *finish, void *data)
{
    struct errand *errand = g_new(struct errand, 1);
    *errand = (struct errand){{.data = errand}, run, finish, data};
    pthread_mutex_lock(&runner->lock);
    g_queue_push_tail_link(&runner->waiting, &errand->link);
    pthread_cond_broadcast(&runner->changed);
    pthread_mutex_unlock(&runner->lock);
    if (!runner->thread)
        runner->thread = g_thread_new(runner->name, run_errands, runner);
}

void errand_runner_wait(struct errand_runner *runner, int timeout_ms)
{
    int64_t until_us = g_get_monotonic_time() + timeout_ms * G_TIME_SPAN_MILLISECOND;
    struct timespec until = {until_us / G_USEC_PER_SEC, until_us % G_USEC_PER_SEC * 1000};
    pthread_mutex_lock(&runner->lock);
    while (runner->waiting.length &&
           pthread_cond_timedwait(&runner->changed, &runner->lock, &until) == 0)
        continue;
    pthread_mutex_unlock(&runner->lock);
}
