/* A queue between threads that can be polled beside other descriptors. */
#pragma once

#include <glib.h>
#include <pthread.h>

struct mailbox {
    pthread_mutex_t lock;
    GQueue items;
    int fd; /* readable while there are items */
};

/* Returns 0 or a negative errno. mailbox_destroy() is due either way. */
int mailbox_init(struct mailbox *mailbox);
/* Passes what is left to `free_item`, which may be NULL. */
void mailbox_destroy(struct mailbox *mailbox, GDestroyNotify free_item);

/* `item` is not NULL. */
void mailbox_post(struct mailbox *mailbox, void *item);

/* Returns the oldest item, or NULL. */
void *mailbox_take(struct mailbox *mailbox);
/* Waits until there is one. */
void *mailbox_wait(struct mailbox *mailbox);

/* Returns an epoll descriptor that watches the mailbox, or a negative errno. */
int mailbox_new_epoll(const struct mailbox *mailbox);
int epoll_watch(int epoll, int fd);
/* Returns when something that is watched has news, or after `timeout_ms` unless that is -1. */
void epoll_sleep(int epoll, int timeout_ms);
