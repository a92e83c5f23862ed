#include "daemon/mailbox.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "collectors/descriptor.h"

int mailbox_init(struct mailbox *mailbox)
{
    *mailbox = (struct mailbox){PTHREAD_MUTEX_INITIALIZER, G_QUEUE_INIT,
                                or_errno(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))};
    return MIN(mailbox->fd, 0);
}

void mailbox_destroy(struct mailbox *mailbox, GDestroyNotify free_item)
{
    g_queue_clear_full(&mailbox->items, free_item);
    descriptor_clear(&mailbox->fd);
    pthread_mutex_destroy(&mailbox->lock);
}

void mailbox_post(struct mailbox *mailbox, void *item)
{
    pthread_mutex_lock(&mailbox->lock);
    g_queue_push_tail(&mailbox->items, item);
    if (mailbox->items.length == 1)
        eventfd_write(mailbox->fd, 1);
    pthread_mutex_unlock(&mailbox->lock);
}

void *mailbox_take(struct mailbox *mailbox)
{
    eventfd_t ignored;
    pthread_mutex_lock(&mailbox->lock);
    void *item = g_queue_pop_head(&mailbox->items);
    if (item && mailbox->items.length == 0)
        eventfd_read(mailbox->fd, &ignored);
    pthread_mutex_unlock(&mailbox->lock);
    return item;
}

void *mailbox_wait(struct mailbox *mailbox)
{
    void *item;
    while (!(item = mailbox_take(mailbox)))
        poll(&(struct pollfd){.fd = mailbox->fd, .events = POLLIN}, 1, -1);
    return item;
}

int mailbox_new_epoll(const struct mailbox *mailbox)
{
    if (mailbox->fd < 0)
        return mailbox->fd;
    auto_close int epoll = or_errno(epoll_create1(EPOLL_CLOEXEC));
    int result = epoll < 0 ? epoll : epoll_watch(epoll, mailbox->fd);
    return result < 0 ? result : descriptor_steal(&epoll);
}

int epoll_watch(int epoll, int fd)
{
    return or_errno(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}));
}

void epoll_sleep(int epoll, int timeout_ms)
{
    struct epoll_event events[64];
    epoll_wait(epoll, events, G_N_ELEMENTS(events), timeout_ms);
}
