#include "daemon/backlog.h"

#include <string.h>

#define BACKLOG_MAX_BYTES (16U << 20)

struct waiting_sample {
    uint64_t ticket;
    size_t size;
    struct sample sample; /* what it points to takes the place of its unused regions */
};

unsigned backlog_clear(struct backlog *backlog)
{
    unsigned count = backlog->for_tracker.length + backlog->for_loader.length;
    g_queue_clear_full(&backlog->for_tracker, g_free);
    g_queue_clear_full(&backlog->for_loader, g_free);
    backlog->bytes = 0;
    return count;
}

static size_t words_for(size_t bytes)
{
    return (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
}

static const void *store(uint64_t **next, const void *source, size_t bytes)
{
    void *copy = *next;
    *next += words_for(bytes);
    return bytes ? memcpy(copy, source, bytes) : copy;
}

static void enqueue(struct backlog *backlog, struct waiting_sample *waiting)
{
    g_queue_push_tail(waiting->ticket ? &backlog->for_loader : &backlog->for_tracker, waiting);
}

bool backlog_add(struct backlog *backlog, const struct sample *sample, uint64_t ticket)
{
    size_t register_bytes = __builtin_popcountll(sample->register_mask) * sizeof(uint64_t);
    size_t chain_bytes = sample->kernel_depth * sizeof(uint64_t);
    size_t sample_bytes =
        offsetof(struct sample, regions) + MAX(sample->region_count, 1) * sizeof *sample->regions;
    size_t head_words = words_for(offsetof(struct waiting_sample, sample) + sample_bytes);
    size_t size = head_words * sizeof(uint64_t) + register_bytes + chain_bytes;
    for (size_t i = 0; i < sample->region_count; i++)
        size += words_for(sample->regions[i].size) * sizeof(uint64_t);
    if (backlog->bytes + size > BACKLOG_MAX_BYTES)
        return false;

    struct waiting_sample *waiting = g_malloc(size);
    waiting->ticket = ticket;
    waiting->size = size;
    struct sample *copy = memcpy(&waiting->sample, sample, sample_bytes);
    uint64_t *next = (uint64_t *)waiting + head_words;
    copy->registers = store(&next, sample->registers, register_bytes);
    copy->kernel_chain = store(&next, sample->kernel_chain, chain_bytes);
    for (size_t i = 0; i < sample->region_count; i++)
        copy->regions[i].bytes = store(&next, sample->regions[i].bytes, sample->regions[i].size);

    enqueue(backlog, waiting);
    backlog->bytes += size;
    return true;
}

static void retry_queue(struct backlog *backlog, GQueue *queue, uint64_t last_served,
                        retry_fn *retry, void *context)
{
    for (unsigned left = queue->length; left > 0; left--) {
        struct waiting_sample *waiting = g_queue_peek_head(queue);
        if (waiting->ticket > last_served)
            return;
        g_queue_pop_head(queue);
        waiting->ticket = 0;
        if (retry(&waiting->sample, &waiting->ticket, context)) {
            backlog->bytes -= waiting->size;
            g_free(waiting);
        } else {
            enqueue(backlog, waiting);
        }
    }
}

void backlog_retry(struct backlog *backlog, uint64_t last_served, retry_fn *retry, void *context)
{
    retry_queue(backlog, &backlog->for_loader, last_served, retry, context);
    retry_queue(backlog, &backlog->for_tracker, last_served, retry, context);
}

static bool queue_reaches_back_to(const GQueue *queue, uint64_t time_ns)
{
    for (const GList *link = queue->head; link; link = link->next)
        if (((const struct waiting_sample *)link->data)->sample.time_ns <= time_ns)
            return true;
    return false;
}

bool backlog_reaches_back_to(const struct backlog *backlog, uint64_t time_ns)
{
    return queue_reaches_back_to(&backlog->for_tracker, time_ns) ||
           queue_reaches_back_to(&backlog->for_loader, time_ns);
}
