#include "daemon/process_table.h"

#include <pthread.h>

struct process_table {
    pthread_rwlock_t lock;
    atomic_bool writer_waits;
    GHashTable *latest; /* PID to struct image */
};

struct process_table *process_table_new(void)
{
    struct process_table *table = g_new(struct process_table, 1);
    *table = (struct process_table){
        .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
        .latest = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)image_free),
    };
    return table;
}

void process_table_free(struct process_table *table)
{
    if (!table)
        return;
    g_hash_table_unref(table->latest);
    pthread_rwlock_destroy(&table->lock);
    g_free(table);
}

void process_table_enter(struct process_table *table)
{
    pthread_rwlock_rdlock(&table->lock);
}

void process_table_leave(struct process_table *table)
{
    pthread_rwlock_unlock(&table->lock);
}

void process_table_yield(struct process_table *table)
{
    if (!atomic_load_explicit(&table->writer_waits, memory_order_relaxed))
        return;
    process_table_leave(table);
    process_table_enter(table);
}

static void enter_to_write(struct process_table *table)
{
    table->writer_waits = true;
    pthread_rwlock_wrlock(&table->lock);
    table->writer_waits = false;
}

struct image *process_table_find(const struct process_table *table, uint32_t pid, uint64_t time_ns)
{
    struct image *image = g_hash_table_lookup(table->latest, GUINT_TO_POINTER(pid));
    while (image && image->previous && image->from_ns > time_ns)
        image = image->previous;
    return image;
}

static void push(struct process_table *table, struct image *image)
{
    void *key = GUINT_TO_POINTER(image->identity->pid);
    g_hash_table_steal_extended(table->latest, key, NULL, (void **)&image->previous);
    if (image->previous)
        image_end(image->previous, image->from_ns);
    g_hash_table_insert(table->latest, key, image);
}

/* `before` is the image that forked or called exec, if it is known. */
static struct image *start_image(struct process_table *table, const struct process_event *event,
                                 const char *comm, const struct image *before, uint64_t from_ns)
{
    struct image *image =
        image_new(identity_new(event->pid, comm, before ? before->identity : NULL), from_ns);
    image->view = before ? view_ref(before->view) : NULL;
    image_name_thread(image, event->tid, comm);
    push(table, image);
    return image;
}

static void apply_fork(struct process_table *table, const struct process_event *event)
{
    const struct image *parent = process_table_find(table, event->parent_pid, FOREVER);
    const char *comm =
        parent ? image_thread_name(parent, event->parent_tid, FOREVER) : UNKNOWN_COMM;
    struct image *child = start_image(table, event, comm, parent, event->time_ns);
    if (parent)
        image_copy_mappings(child, parent, event->time_ns);
}

static void apply_rename(struct image *image, const struct process_event *event)
{
    image_rename_thread(image, event->tid, event->comm, event->time_ns);
    if (event->tid != event->pid || g_str_equal(image->identity->comm, event->comm))
        return;
    struct identity *renamed = identity_new(event->pid, event->comm, image->identity);
    renamed->running = atomic_exchange(&image->identity->running, false);
    identity_unref(image->identity);
    image->identity = renamed;
}

static void apply(struct process_table *table, const struct process_event *event, struct code *code)
{
    if (event->type == PROCESS_FORK && event->pid != event->parent_pid) {
        apply_fork(table, event);
        return;
    }
    struct image *image = process_table_find(table, event->pid, FOREVER);
    if (!image && event->type != PROCESS_EXEC)
        image = start_image(table, event, UNKNOWN_COMM, NULL, 0);

    switch (event->type) {
    case PROCESS_EXEC:
        start_image(table, event, event->comm, image, event->time_ns);
        break;
    case PROCESS_FORK:
        image_name_thread(image, event->tid, image_thread_name(image, event->parent_tid, FOREVER));
        break;
    case PROCESS_RENAME:
        apply_rename(image, event);
        break;
    case PROCESS_MAP:
        image_map(image, &event->map, code, event->time_ns);
        break;
    case PROCESS_EXIT:
        image_end_thread(image, event->tid, event->time_ns);
        break;
    }
}

void process_table_apply(struct process_table *table, const struct process_event *event,
                         struct code *code)
{
    enter_to_write(table);
    apply(table, event, code);
    process_table_leave(table);
}

void process_table_add(struct process_table *table, struct image *image)
{
    enter_to_write(table);
    push(table, image);
    process_table_leave(table);
}

void process_table_end(struct process_table *table, uint32_t pid, uint64_t time_ns)
{
    enter_to_write(table);
    image_end(process_table_find(table, pid, FOREVER), time_ns);
    process_table_leave(table);
}

GArray *process_table_running(const struct process_table *table)
{
    GArray *pids = g_array_new(false, false, sizeof(uint32_t));
    GHashTableIter images;
    g_hash_table_iter_init(&images, table->latest);
    for (struct image *image; g_hash_table_iter_next(&images, NULL, (void **)&image);)
        if (image->running_threads > 0)
            g_array_append_val(pids, image->identity->pid);
    return pids;
}

unsigned process_table_sweep(struct process_table *table, uint64_t time_ns)
{
    /* Freeing an image can call the helper, so it happens outside the lock. */
    g_autoptr(GPtrArray) ended = g_ptr_array_new_with_free_func((GDestroyNotify)image_free);
    enter_to_write(table);
    GHashTableIter images;
    g_hash_table_iter_init(&images, table->latest);
    for (struct image *image; g_hash_table_iter_next(&images, NULL, (void **)&image);) {
        if (!image_sweep(image, time_ns)) {
            g_hash_table_iter_steal(&images);
            g_ptr_array_add(ended, image);
            continue;
        }
        while (image->previous && image->from_ns >= time_ns)
            image = image->previous;
        if (image->previous)
            g_ptr_array_add(ended, g_steal_pointer(&image->previous));
    }
    process_table_leave(table);
    return g_hash_table_size(table->latest);
}
