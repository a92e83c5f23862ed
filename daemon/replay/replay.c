#include "daemon/replay/replay.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "collectors/clock.h"
#include "collectors/event_spec.h"
#include "collectors/perf_file.h"
#include "collectors/record.h"
#include "daemon/frame_names.h"
#include "daemon/naming.h"
#include "daemon/process_table.h"
#include "daemon/replay/recorded_files.h"
#include "daemon/tally.h"

#define KERNEL_MAP_PREFIX "[kernel.kallsyms]"
#define NEEDED_FIELDS (PERF_SAMPLE_TID | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)
#define EVENTS_PER_SWEEP 65536

struct replay {
    struct pipeline *pipeline;
    struct perf_header header;
    struct recorded_files *files;
    struct process_table *table;
    struct tally *tally;
    GPtrArray *notes;

    const struct perf_event_attr *event; /* the one that is counted */
    enum machine machine;
    bool same_kernel; /* as runs now, at the same addresses */
    uint64_t first_ns, last_ns, period_sum, process_events;
    uint64_t lost_by_rings, lost_by_events, damaged, of_other_events;
};

/* The start of the kernel's text moves at each boot, and nothing just before it has a name. */
static bool is_start_of_running_kernel(struct pipeline *pipeline, uint64_t address)
{
    g_autoptr(Profile) profile = profile_new();
    struct frame_names *names = frame_names_new(pipeline, profile, (struct time_span){0}, false);
    uint32_t before = frame_names_want(names, &(struct frame){&kernel_code, address - 1});
    uint32_t at = frame_names_want(names, &(struct frame){&kernel_code, address});
    frame_names_resolve(names);
    uint32_t node = frame_names_add_nodes(names, 0, before);
    bool differ = node != frame_names_add_nodes(names, 0, at);
    frame_names_free(names);

    const struct profile_frame *frame =
        profile_get_frame(profile, profile_get_node(profile, node)->frame);
    return differ && g_str_equal(profile_get_string(profile, frame->name), UNKNOWN_KERNEL_NAME);
}

static void take_process_event(struct replay *replay, const struct process_event *event)
{
    bool maps = event->type == PROCESS_MAP;
    if (event->pid == UINT32_MAX) {
        if (maps && g_str_has_prefix(event->map.path, KERNEL_MAP_PREFIX))
            replay->same_kernel = recorded_files_are_local(replay->files) &&
                                  is_start_of_running_kernel(replay->pipeline, event->map.start);
        return;
    }
    process_table_apply(replay->table, event,
                        maps ? recorded_files_find(replay->files, &event->map) : NULL);
    if (++replay->process_events % EVENTS_PER_SWEEP == 0 && event->time_ns > NS_PER_SECOND)
        process_table_sweep(replay->table, event->time_ns - NS_PER_SECOND);
}

/* A CPU with two kinds of core has the event twice, with the kind in the upper half. */
static bool is_same_event(const struct perf_event_attr *a, const struct perf_event_attr *b)
{
    return a->type == b->type && (uint32_t)a->config == (uint32_t)b->config;
}

static const struct perf_event_attr *choose_event(const struct perf_header *header)
{
    for (unsigned i = 0; i < header->events->len; i++) {
        const struct perf_event_attr *event = header->events->pdata[i];
        bool dummy = event->type == PERF_TYPE_SOFTWARE && event->config == PERF_COUNT_SW_DUMMY;
        if (!dummy && (event->sample_type & NEEDED_FIELDS) == NEEDED_FIELDS)
            return event;
    }
    return NULL;
}

static const struct image *find_image(struct replay *replay, const struct sample *sample)
{
    const struct image *image = process_table_find(replay->table, sample->pid, sample->time_ns);
    if (image)
        return image;
    struct process_event unknown = {
        .type = PROCESS_RENAME, .pid = sample->pid, .tid = sample->pid, .comm = UNKNOWN_COMM};
    process_table_apply(replay->table, &unknown, NULL);
    return process_table_find(replay->table, sample->pid, sample->time_ns);
}

/* Files that no sample needed are not worth a word. */
static void note_missing_file(struct replay *replay)
{
    const struct unwind_result *result = &replay->tally->result;
    if (result->verdict == VERDICT_WHOLE || result->count == 0)
        return;
    char *problem =
        recorded_files_take_problem(replay->files, result->frames[result->count - 1].owner);
    if (problem)
        g_ptr_array_add(replay->notes, problem);
}

static void take_sample(struct replay *replay, const struct perf_event_header *record,
                        const struct perf_event_attr *event)
{
    static const uint64_t nameless_kernel[] = {0};
    if (!replay->event && (replay->event = choose_event(&replay->header)))
        replay->machine = perf_header_machine(&replay->header, replay->event);
    if (!replay->event || !is_same_event(event, replay->event)) {
        replay->of_other_events++;
        return;
    }
    struct sample sample;
    if (!record_decode_sample(record, event, replay->machine, &sample)) {
        replay->damaged++;
        return;
    }
    if (sample.kernel_depth > 0 && !replay->same_kernel) {
        sample.kernel_chain = nameless_kernel;
        sample.kernel_depth = 1;
        sample.kernel_cut = false;
    }

    tally_add(replay->tally, find_image(replay, &sample), &sample);
    note_missing_file(replay);
    replay->first_ns = MIN(replay->first_ns, sample.time_ns);
    replay->last_ns = MAX(replay->last_ns, sample.time_ns);
    replay->period_sum += sample.period;
}

static void take_record(const struct perf_event_header *record, void *context)
{
    struct replay *replay = context;
    const struct perf_event_attr *event = perf_header_event_of(&replay->header, record);
    struct process_event change;
    if (record->type == PERF_RECORD_SAMPLE)
        take_sample(replay, record, event);
    else if (record->type == PERF_RECORD_LOST)
        replay->lost_by_rings += record_lost_count(record);
    else if (record->type == PERF_RECORD_LOST_SAMPLES)
        replay->lost_by_events += record_lost_count(record);
    else if (record_decode_process_event(record, event, &change))
        take_process_event(replay, &change);
}

static struct profile *describe(const struct replay *replay, int fd)
{
    const struct perf_event_attr *event = choose_event(&replay->header);
    const struct event_type *type = event_type_find(event->type, (uint32_t)event->config);
    g_autofree char *raw_name =
        g_strdup_printf("event %" PRIu32 ":%#" PRIx64, event->type, (uint64_t)event->config);
    bool clock = type && event_type_is_clock(type);
    struct profile *profile = profile_new();
    *profile_info(profile) = (struct profile_info){
        .host = profile_add_string(profile, replay->header.host),
        .event = profile_add_string(profile, type ? type->name : raw_name),
        .user_only = event->exclude_kernel,
        .counts_events = !clock,
    };

    /* Samples are timed from the boot, but the file was last written just after the last one. */
    struct stat file = {0};
    fstat(fd, &file);
    uint64_t samples = replay->tally->totals.samples;
    struct profile_window window = {
        .end_ms = (int64_t)file.st_mtim.tv_sec * 1000 + file.st_mtim.tv_nsec / (long)NS_PER_MS,
        .period_ns = clock && samples ? replay->period_sum / samples : 0,
        /* Newer versions of perf tell of the same losses in both ways. */
        .lost = MAX(replay->lost_by_rings, replay->lost_by_events) + replay->damaged,
    };
    uint64_t span_ms = samples ? (replay->last_ns - replay->first_ns) / NS_PER_MS : 0;
    window.start_ms = window.end_ms - (int64_t)MIN(span_ms, (uint64_t)window.end_ms);
    profile_add_window(profile, &window);
    return profile;
}

static struct profile *finish(struct replay *replay, int fd, enum perf_file_end end, GError **error)
{
    if (!choose_event(&replay->header)) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL,
                    "this recording has no stacks to unwind; record it with "
                    "`perf record --call-graph dwarf`");
        return NULL;
    }
    if (end == PERF_FILE_CUT_SHORT)
        g_ptr_array_add(replay->notes,
                        g_strdup("the recording is cut short or damaged; this is its first part"));
    if (replay->of_other_events > 0)
        g_ptr_array_add(replay->notes,
                        g_strdup_printf("%" PRIu64 " samples of events other than the first are "
                                        "left out",
                                        replay->of_other_events));

    struct profile *profile = describe(replay, fd);
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    g_ptr_array_add(parts, replay->tally->counts);
    naming_fill(replay->pipeline, parts, profile);
    return profile;
}

struct profile *replay_run(struct pipeline *pipeline, const struct config *config, int fd,
                           GPtrArray *notes, GError **error)
{
    struct replay replay = {.pipeline = pipeline,
                            .table = process_table_new(),
                            .tally = tally_new(pipeline->cache),
                            .notes = notes,
                            .first_ns = UINT64_MAX};
    perf_header_init(&replay.header);
    replay.files = recorded_files_new(pipeline, config, &replay.header);

    unwinder_enter(replay.tally->unwinder);
    enum perf_file_end end = perf_file_read(fd, &replay.header, take_record, &replay, error);
    unwinder_leave(replay.tally->unwinder);
    struct profile *profile = end == PERF_FILE_UNREADABLE ? NULL : finish(&replay, fd, end, error);

    tally_free(replay.tally);
    process_table_free(replay.table);
    recorded_files_free(replay.files);
    perf_header_clear(&replay.header);
    return profile;
}
