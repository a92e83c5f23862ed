#include "collectors/record_queue.h"

#include "collectors/record.h"

/* A recording with no rounds, or huge ones, is sorted in pieces of this size. */
#define MAX_COPIED_BYTES (512U << 20)
#define PREFETCH_BYTES 1536
#define CACHE_LINE_BYTES 64

struct queued_record {
    uint64_t time_ns;
    const struct perf_event_header *record;
    bool copied;
};

void record_queue_init(struct record_queue *queue, record_fn *deliver, void *context)
{
    *queue = (struct record_queue){
        .waiting = g_array_new(false, false, sizeof(struct queued_record)),
        .deliver = deliver,
        .context = context,
    };
}

static int compare_times(const void *a, const void *b)
{
    const struct queued_record *first = a, *second = b;
    return (first->time_ns > second->time_ns) - (first->time_ns < second->time_ns);
}

/* A recording is far larger than any cache, and its reader waits for little else than memory. */
static void prefetch(const struct perf_event_header *record)
{
    for (size_t at = 0; at < PREFETCH_BYTES; at += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)record + at);
}

static void deliver_until(struct record_queue *queue, uint64_t time_ns)
{
    /* The sort is stable, which matters to the records that have no time. */
    g_array_sort(queue->waiting, compare_times);
    unsigned done = 0;
    for (; done < queue->waiting->len; done++) {
        const struct queued_record *next =
            &g_array_index(queue->waiting, struct queued_record, done);
        if (next->time_ns > time_ns)
            break;
        if (done + 1 < queue->waiting->len)
            prefetch(next[1].record);
        queue->deliver(next->record, queue->context);
        if (next->copied) {
            queue->copied_bytes -= next->record->size;
            g_free((void *)next->record);
        }
    }
    if (done > 0)
        g_array_remove_range(queue->waiting, 0, done);
}

void record_queue_finish(struct record_queue *queue)
{
    deliver_until(queue, UINT64_MAX);
    g_clear_pointer(&queue->waiting, g_array_unref);
}

void record_queue_add(struct record_queue *queue, const struct perf_event_header *record,
                      const struct perf_event_attr *attr, bool lasts)
{
    struct queued_record added = {record_time(record, attr),
                                  lasts ? record : record_copy(record, attr), !lasts};
    g_array_append_val(queue->waiting, added);
    queue->latest_ns = MAX(queue->latest_ns, added.time_ns);
    queue->copied_bytes += lasts ? 0 : added.record->size;
    if (queue->copied_bytes > MAX_COPIED_BYTES)
        deliver_until(queue, UINT64_MAX);
}

void record_queue_end_round(struct record_queue *queue)
{
    deliver_until(queue, queue->settled_ns);
    queue->settled_ns = queue->latest_ns;
}
