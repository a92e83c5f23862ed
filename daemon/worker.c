#include "daemon/worker.h"

#include "collectors/clock.h"
#include "collectors/descriptor.h"
#include "daemon/backlog.h"
#include "daemon/mailbox.h"

#define RETRY_MS 2
#define LAST_WAIT_NS (5 * NS_PER_SECOND)
#define CUT_WAIT_NS (200 * NS_PER_MS)

struct order {
    enum {
        ORDER_DRAIN,
        ORDER_COLLECT,
        ORDER_COLLECT_LAST,
        ORDER_STOP
    } type;
    uint64_t time_ns;
    counts_fn *receive;
    void *context;
};

struct worker {
    const struct workplace *place;
    size_t index;
    struct mailbox orders;
    int epoll;
    GThread *thread;

    struct tally *tally;
    struct backlog backlog;
    uint64_t table_true_until_ns;
    uint32_t last_stranger; /* the PID last asked about in this batch */
    uint64_t dropped, dropped_handed_over;

    pthread_mutex_t lock; /* for these two */
    struct tally_totals shown_totals;
    uint64_t shown_dropped;
};

/* mremap moves code without an event, and a file may have been refused for want of descriptors. */
static void doubt_missing_code(struct worker *worker, struct image *image,
                               const struct sample *sample)
{
    const struct unwind_result *result = &worker->tally->result;
    bool unmapped = result->verdict == VERDICT_UNMAPPED && result->count <= 1 && !sample->in_kernel;
    if ((unmapped || result->verdict == VERDICT_NO_FILE) &&
        sample->time_ns >= image->trusted_until_ns) {
        image->trusted_until_ns = FOREVER;
        tracker_doubt(worker->place->tracker, sample->pid);
    }
}

/* Returns NULL if the sample has to wait for the tracker. */
static struct image *find_image(struct worker *worker, const struct sample *sample)
{
    const struct workplace *place = worker->place;
    if (sample->time_ns > worker->table_true_until_ns)
        return NULL;

    process_table_yield(place->table);
    struct image *image = process_table_find(place->table, sample->pid, sample->time_ns);
    if (!image && sample->pid != worker->last_stranger) {
        tracker_meet(place->tracker, sample->pid);
        worker->last_stranger = sample->pid;
    }
    return image;
}

/* Returns false if the sample has to wait, for the tracker or for the loader's `ticket`. */
static bool try_sample(const struct sample *sample, uint64_t *ticket, void *context)
{
    struct worker *worker = context;
    struct image *image = find_image(worker, sample);
    if (!image)
        return false;
    if (!tally_try(worker->tally, image, sample)) {
        *ticket = loader_request(worker->place->loader, worker->tally->result.needs_load);
        return false;
    }
    doubt_missing_code(worker, image, sample);
    return true;
}

/* The same, but it loads files itself. */
static bool try_patiently(const struct sample *sample, uint64_t *ticket G_GNUC_UNUSED,
                          void *context)
{
    struct worker *worker = context;
    struct image *image = find_image(worker, sample);
    if (image)
        tally_add(worker->tally, image, sample);
    return image != NULL;
}

static void take_sample(const struct sample *sample, void *context)
{
    struct worker *worker = context;
    uint64_t ticket = 0;
    if (try_sample(sample, &ticket, worker) || backlog_add(&worker->backlog, sample, ticket))
        return;
    /* A wait can stand for a whole window, which is worth a wait for a file. */
    if (!ticket || sample->kind == SAMPLE_RUNNING || !try_patiently(sample, &ticket, worker))
        worker->dropped++;
}

static void begin_batch(struct worker *worker)
{
    const struct workplace *place = worker->place;
    worker->table_true_until_ns = tracker_catch_up(place->tracker, monotonic_ns());
    worker->last_stranger = UINT32_MAX;
    process_table_enter(place->table);
    unwinder_enter(worker->tally->unwinder);
}

static void end_batch(struct worker *worker)
{
    unwinder_leave(worker->tally->unwinder);
    process_table_leave(worker->place->table);

    pthread_mutex_lock(&worker->lock);
    worker->shown_totals = worker->tally->totals;
    worker->shown_dropped = worker->dropped;
    pthread_mutex_unlock(&worker->lock);
}

static void drain(struct worker *worker)
{
    const struct workplace *place = worker->place;
    size_t lanes = sampler_info(place->sampler)->lanes;

    /* Marks first: every event that explains a sample before them is then older than now. */
    for (size_t lane = worker->index; lane < lanes; lane += place->worker_count)
        sampler_mark_samples(place->sampler, lane);
    begin_batch(worker);
    backlog_retry(&worker->backlog, loader_last_served(place->loader), try_sample, worker);
    for (size_t lane = worker->index; lane < lanes; lane += place->worker_count)
        sampler_read_samples(place->sampler, lane, take_sample, worker);
    end_batch(worker);
}

static void sweep_waits(struct worker *worker, uint64_t until_ns)
{
    begin_batch(worker);
    if (!sampler_sweep_waits(worker->place->sampler, until_ns, take_sample, worker))
        worker->dropped++;
    end_batch(worker);
}

/* Reads no new samples, which belong to a later window. */
static void finish_backlog(struct worker *worker)
{
    uint64_t deadline = monotonic_ns() + LAST_WAIT_NS;
    for (int round = 0; !backlog_is_empty(&worker->backlog) && monotonic_ns() < deadline; round++) {
        if (round > 0)
            g_usleep(RETRY_MS * G_TIME_SPAN_MILLISECOND);
        begin_batch(worker);
        backlog_retry(&worker->backlog, UINT64_MAX, try_patiently, worker);
        end_batch(worker);
    }
    worker->dropped += backlog_clear(&worker->backlog);
}

/* Gives the loader a moment for the samples before a cut. The rings are not left to fill. */
static void await_backlog(struct worker *worker, uint64_t cut_ns)
{
    while (backlog_reaches_back_to(&worker->backlog, cut_ns) &&
           monotonic_ns() < cut_ns + CUT_WAIT_NS) {
        g_usleep(RETRY_MS * G_TIME_SPAN_MILLISECOND);
        drain(worker);
    }
}

/* A sample of running time that is later still goes in the next window. A wait would distort it. */
static void collect(struct worker *worker, const struct order *order)
{
    bool waits = sampler_info(worker->place->sampler)->waits;
    if (waits)
        sweep_waits(worker, order->time_ns);
    drain(worker);
    if (waits || order->type == ORDER_COLLECT_LAST)
        finish_backlog(worker);
    else
        await_backlog(worker, order->time_ns);
    order->receive(tally_take_counts(worker->tally), worker->dropped - worker->dropped_handed_over,
                   order->context);
    worker->dropped_handed_over = worker->dropped;
}

static void *run(void *context)
{
    struct worker *worker = context;
    for (;;) {
        epoll_sleep(worker->epoll, backlog_is_empty(&worker->backlog) ? -1 : RETRY_MS);
        g_autofree struct order *order = mailbox_take(&worker->orders);
        if (order && order->type == ORDER_STOP)
            return NULL;
        if (order && order->receive)
            collect(worker, order);
        else
            drain(worker);
    }
}

int worker_new(const struct workplace *place, size_t index, struct worker **made)
{
    struct worker *worker = g_new(struct worker, 1);
    *worker = (struct worker){.place = place,
                              .index = index,
                              .tally = tally_new(place->cache),
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    mailbox_init(&worker->orders);
    int result = worker->epoll = mailbox_new_epoll(&worker->orders);
    size_t lanes = sampler_info(place->sampler)->lanes;
    for (size_t lane = index; lane < lanes && result >= 0; lane += place->worker_count)
        result = epoll_watch(worker->epoll, sampler_sample_fd(place->sampler, lane));
    if (result < 0) {
        worker_free(worker);
        return result;
    }
    worker->thread = g_thread_new("profd-worker", run, worker);
    *made = worker;
    return 0;
}

static void post(struct worker *worker, struct order order)
{
    mailbox_post(&worker->orders, g_memdup2(&order, sizeof order));
}

void worker_free(struct worker *worker)
{
    if (worker->thread) {
        post(worker, (struct order){.type = ORDER_STOP});
        g_thread_join(worker->thread);
    }
    descriptor_clear(&worker->epoll);
    mailbox_destroy(&worker->orders, g_free);
    backlog_clear(&worker->backlog);
    tally_free(worker->tally);
    g_free(worker);
}

void worker_drain(struct worker *worker)
{
    post(worker, (struct order){.type = ORDER_DRAIN});
}

void worker_collect(struct worker *worker, uint64_t time_ns, bool last, counts_fn *receive,
                    void *context)
{
    post(worker,
         (struct order){last ? ORDER_COLLECT_LAST : ORDER_COLLECT, time_ns, receive, context});
}

void worker_add_totals(struct worker *worker, struct tally_totals *totals, uint64_t *dropped)
{
    pthread_mutex_lock(&worker->lock);
    totals->samples += worker->shown_totals.samples;
    totals->incomplete += worker->shown_totals.incomplete;
    totals->stored_frames += worker->shown_totals.stored_frames;
    totals->kernel_only += worker->shown_totals.kernel_only;
    *dropped += worker->shown_dropped;
    pthread_mutex_unlock(&worker->lock);
}
