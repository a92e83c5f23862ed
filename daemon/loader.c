#include "daemon/loader.h"

#include <stdatomic.h>

#include "daemon/mailbox.h"

struct loader {
    struct mailbox requests; /* DSOs, and then the loader itself to stop */
    GThread *thread;
    _Atomic uint64_t requested, served;
};

static void *run(void *context)
{
    struct loader *loader = context;
    for (void *dso; (dso = mailbox_wait(&loader->requests)) != loader; loader->served++) {
        dso_load(dso);
        dso_unref(dso);
    }
    return NULL;
}

int loader_new(struct loader **made)
{
    g_autofree struct loader *loader = g_new0(struct loader, 1);
    int result = mailbox_init(&loader->requests);
    if (result < 0)
        return result;
    loader->thread = g_thread_new("profd-loader", run, loader);
    *made = g_steal_pointer(&loader);
    return 0;
}

void loader_free(struct loader *loader)
{
    if (!loader)
        return;
    mailbox_post(&loader->requests, loader);
    g_thread_join(loader->thread);
    mailbox_destroy(&loader->requests, NULL);
    g_free(loader);
}

uint64_t loader_request(struct loader *loader, struct dso *dso)
{
    /* If two workers' tickets cross, one of them tries too early, and just asks again. */
    uint64_t ticket = ++loader->requested;
    mailbox_post(&loader->requests, dso_ref(dso));
    return ticket;
}

uint64_t loader_last_served(const struct loader *loader)
{
    return loader->served;
}
