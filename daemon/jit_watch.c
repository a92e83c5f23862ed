#include "daemon/jit_watch.h"

#include "collectors/descriptor.h"
#include "daemon/mailbox.h"

#define POLL_MS 25

struct jit_watch {
    struct mailbox added; /* sources, and then the watch itself to stop it */
    int epoll;
    GThread *thread;
};

struct jit_watch *jit_watch_new(void)
{
    return g_new0(struct jit_watch, 1);
}

static void *run(void *context)
{
    struct jit_watch *watch = context;
    g_autoptr(GPtrArray) sources = g_ptr_array_new_with_free_func((GDestroyNotify)jit_source_unref);
    for (;;) {
        for (void *item; (item = mailbox_take(&watch->added));) {
            if (item == watch)
                return NULL;
            g_ptr_array_add(sources, item);
        }
        for (unsigned i = sources->len; i-- > 0;)
            if (!jit_source_poll(sources->pdata[i]))
                g_ptr_array_remove_index_fast(sources, i);
        epoll_sleep(watch->epoll, sources->len > 0 ? POLL_MS : -1);
    }
}

void jit_watch_add(struct jit_watch *watch, struct jit_source *source)
{
    if (!watch->thread) {
        mailbox_init(&watch->added);
        watch->epoll = mailbox_new_epoll(&watch->added);
        if (watch->epoll < 0) {
            mailbox_destroy(&watch->added, g_free);
            return;
        }
        watch->thread = g_thread_new("profd-jit", run, watch);
    }
    mailbox_post(&watch->added, jit_source_ref(source));
}

void jit_watch_free(struct jit_watch *watch)
{
    if (watch->thread) {
        mailbox_post(&watch->added, watch);
        g_thread_join(watch->thread);
        descriptor_clear(&watch->epoll);
        mailbox_destroy(&watch->added, g_free);
    }
    g_free(watch);
}
