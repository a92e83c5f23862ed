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
    unsigned count = backlog->waiting.length;
    g_queue_clear_full(&backlog->waiting, g_free);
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

    g_queue_push_tail(&backlog->waiting, waiting);
    backlog->bytes += size;
    return true;
}

void backlog_retry(struct backlog *backlog, retry_fn *retry, void *context)
{
    for (GList *link = backlog->waiting.head, *next; link; link = next) {
        struct waiting_sample *waiting = link->data;
        next = link->next;
        if (!retry(&waiting->sample, &waiting->ticket, context))
            continue;
        backlog->bytes -= waiting->size;
        g_free(waiting);
        g_queue_delete_link(&backlog->waiting, link);
    }
}

bool backlog_reaches_back_to(const struct backlog *backlog, uint64_t time_ns)
{
    const GList *first = backlog->waiting.head;
    return first && ((const struct waiting_sample *)first->data)->sample.time_ns <= time_ns;
}
