/* Reads a sampler's rings and counters. */
#include <unistd.h>

#include "collectors/bpf/waits.h"
#include "collectors/clock.h"
#include "collectors/cursor.h"
#include "collectors/record.h"
#include "collectors/sampler_internal.h"

/* The kernel lifts a throttle at the next tick on which the event is active. */
#define LONGEST_TICK_NS (10 * NS_PER_MS)

int sampler_sample_fd(const struct sampler *sampler, size_t lane)
{
    return sampler->lanes[lane].samples.fd;
}

int sampler_process_fd(const struct sampler *sampler, size_t lane)
{
    return sampler->lanes[lane].processes.fd;
}

struct thread_event {
    uint64_t id, seen_ns;
};

/*
 * A thread that started during the attach may have inherited an event and been given one too.
 * Only the first to be heard counts, until it falls silent.
 */
static bool is_duplicate(struct lane *lane, const struct sample *sample, uint64_t id)
{
    if (!lane->thread_events)
        lane->thread_events = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct thread_event *first =
        g_hash_table_lookup(lane->thread_events, GUINT_TO_POINTER(sample->tid));
    if (!first) {
        first = g_new0(struct thread_event, 1);
        g_hash_table_insert(lane->thread_events, GUINT_TO_POINTER(sample->tid), first);
    }
    if (first->id != id && sample->time_ns - first->seen_ns < 10 * NS_PER_SECOND)
        return true;
    *first = (struct thread_event){id, sample->time_ns};
    return false;
}

static void note_throttle(struct lane *lane, const struct perf_event_header *record)
{
    uint64_t time_ns = *(const uint64_t *)(record + 1);
    if (record->type == PERF_RECORD_UNTHROTTLE && lane->throttled_since_ns)
        lane->throttled_ns += MIN(time_ns - lane->throttled_since_ns, LONGEST_TICK_NS);
    lane->throttled_since_ns = record->type == PERF_RECORD_THROTTLE ? time_ns : 0;
}

static void read_sample(struct sampler *sampler, struct lane *lane,
                        const struct perf_event_header *record, sample_fn *deliver, void *context)
{
    struct cursor cursor = cursor_over(record + 1, record->size - sizeof *record);
    uint64_t id = cursor_u64(&cursor);
    if (sampler->info.bpf && id == lane->probe_id) {
        uint32_t size = cursor_u32(&cursor);
        if (extras_add(&lane->extras, cursor.next, size))
            ring_release(&lane->samples, lane->samples.position - record->size);
        waits_add(lane->partial_wait, sampler->machine, cursor.next, size, deliver, context);
        return;
    }

    struct sample sample;
    if (!record_decode_sample(record, &sampler->sample_attr, sampler->machine, &sample))
        return;
    if (sampler->info.bpf)
        extras_apply(&lane->extras, &sample);
    if (!sampler->may_duplicate || !is_duplicate(lane, &sample, id))
        deliver(&sample, context);
}

static bool has_filled(struct lane *lane)
{
    if (ring_room(&lane->samples) < UINT16_MAX)
        lane->filled = true;
    return lane->filled;
}

void sampler_mark_samples(struct sampler *sampler, size_t lane)
{
    has_filled(&sampler->lanes[lane]);
    sampler->lanes[lane].mark = ring_head(&sampler->lanes[lane].samples);
}

void sampler_read_samples(struct sampler *sampler, size_t index, sample_fn *deliver, void *context)
{
    struct lane *lane = &sampler->lanes[index];
    for (const struct perf_event_header *record;
         (record = ring_next(&lane->samples, lane->mark));) {
        if (record->type == PERF_RECORD_SAMPLE)
            read_sample(sampler, lane, record, deliver, context);
        else if (record->type == PERF_RECORD_LOST)
            lane->lost += record_lost_count(record);
        else if (record->type == PERF_RECORD_THROTTLE || record->type == PERF_RECORD_UNTHROTTLE)
            note_throttle(lane, record);
        if (!extras_pending(&lane->extras))
            ring_release(&lane->samples, lane->samples.position);
    }
}

static int compare_times(const void *a, const void *b)
{
    const struct process_event *first = a, *second = b;
    return (first->time_ns > second->time_ns) - (first->time_ns < second->time_ns);
}

static bool gather_process_events(const struct sampler *sampler, struct ring *ring,
                                  uint64_t until_ns, GArray *events)
{
    /* The kernel tells of a loss only with the next event, which may be long in coming. */
    bool complete = ring_room(ring) > 2 * PATH_MAX;
    uint64_t head = ring_head(ring);
    for (const struct perf_event_header *record; (record = ring_next(ring, head));) {
        struct process_event event;
        complete &= record->type != PERF_RECORD_LOST;
        if (!record_decode_process_event(record, &sampler->process_attr, &event))
            continue;
        /* What led up to a later event may be in a ring that has been looked at already. */
        if (event.time_ns > until_ns) {
            ring->position -= record->size;
            break;
        }
        g_array_append_val(events, event);
    }
    return complete;
}

bool sampler_read_processes(struct sampler *sampler, uint64_t until_ns, process_event_fn *deliver,
                            void *context)
{
    g_autoptr(GArray) events = g_array_new(false, false, sizeof(struct process_event));
    bool complete = true;
    for (size_t i = 0; i < sampler->info.lanes; i++)
        complete &= gather_process_events(sampler, &sampler->lanes[i].processes, until_ns, events);

    g_array_sort(events, compare_times);
    for (unsigned i = 0; i < events->len; i++)
        deliver(&g_array_index(events, struct process_event, i), context);

    for (size_t i = 0; i < sampler->info.lanes; i++)
        ring_release(&sampler->lanes[i].processes, sampler->lanes[i].processes.position);
    return complete;
}

bool sampler_processes_pending(const struct sampler *sampler)
{
    for (size_t i = 0; i < sampler->info.lanes; i++)
        if (ring_room(&sampler->lanes[i].processes) < sampler->lanes[i].processes.size)
            return true;
    return false;
}

struct event_counts {
    uint64_t counted, lost;
};

static struct event_counts read_event(int fd)
{
    struct event_counts counts = {0};
    return read(fd, &counts, sizeof counts) > 0 ? counts : (struct event_counts){0};
}

/*
 * A ring tells of a loss only with its next record. Events tell at once, but some kernels add
 * timer ticks that came late, even other processes', so those count only once a ring has filled.
 */
void sampler_read_totals(struct sampler *sampler, struct sampler_totals *totals)
{
    uint64_t lost_by_events = 0;
    bool filled = false;
    *totals = (struct sampler_totals){0};
    for (unsigned i = 0; i < sampler->sample_events->len; i++) {
        struct event_counts counts = read_event(g_array_index(sampler->sample_events, int, i));
        totals->counted += counts.counted;
        lost_by_events += counts.lost;
    }
    for (size_t i = 0; i < sampler->info.lanes; i++) {
        struct lane *lane = &sampler->lanes[i];
        uint64_t told = lane->lost;
        uint64_t by_probe = sampler->info.bpf ? read_event(lane->samples.fd).lost : 0;
        totals->throttled_ns += lane->throttled_ns;
        totals->lost += MAX(told, by_probe);
        filled |= told > 0 || has_filled(lane);
    }
    if (filled && !sampler->info.bpf)
        totals->lost = MAX(totals->lost, lost_by_events);
}
