#include "collectors/record.h"

#include <glib.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "collectors/cursor.h"

static struct cursor body_of(const struct perf_event_header *record)
{
    return cursor_over(record + 1, record->size - sizeof *record);
}

/* Skips one word for each of `fields` that `present` has. */
static void skip_words(struct cursor *cursor, uint64_t present, uint64_t fields)
{
    for (uint64_t rest = present & fields; rest; rest &= rest - 1)
        cursor_u64(cursor);
}

static void skip_counters(struct cursor *cursor, uint64_t format)
{
    uint64_t counters = format & PERF_FORMAT_GROUP ? cursor_u64(cursor) : 1;
    skip_words(cursor, format, PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING);
    size_t words = 1 + __builtin_popcountll(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));
    cursor_take(cursor, counters, words * sizeof(uint64_t));
}

static void skip_branches(struct cursor *cursor, uint64_t branch_sample_type)
{
    uint64_t count = cursor_u64(cursor);
    skip_words(cursor, branch_sample_type, PERF_SAMPLE_BRANCH_HW_INDEX);
    cursor_take(cursor, count, sizeof(struct perf_branch_entry));
}

/* Keeps the entries between the kernel's marker and the next one. */
static void decode_kernel_chain(struct cursor *cursor, struct sample *sample)
{
    uint64_t count = cursor_u64(cursor);
    const uint64_t *entries = cursor_take(cursor, count, sizeof *entries);
    if (!entries || count == 0 || entries[0] != (uint64_t)PERF_CONTEXT_KERNEL)
        return;
    sample->kernel_chain = entries + 1;
    while (sample->kernel_depth < MIN(count - 1, SAMPLE_MAX_KERNEL_FRAMES) &&
           sample->kernel_chain[sample->kernel_depth] < (uint64_t)PERF_CONTEXT_MAX)
        sample->kernel_depth++;
}

static void decode_registers(struct cursor *cursor, uint64_t mask, struct sample *sample)
{
    uint64_t abi = cursor_u64(cursor);
    if (abi == PERF_SAMPLE_REGS_ABI_NONE)
        return;
    sample->abi = abi == PERF_SAMPLE_REGS_ABI_32 ? SAMPLE_ABI_32 : SAMPLE_ABI_64;
    sample->register_mask = mask;
    sample->registers = cursor_take(cursor, __builtin_popcountll(mask), sizeof(uint64_t));
}

/* The record always has the full size; past the dynamic size its bytes are stale. */
static void decode_stack(struct cursor *cursor, struct sample_region *stack)
{
    uint64_t reserved = cursor_u64(cursor);
    stack->bytes = cursor_take(cursor, reserved, 1);
    uint64_t filled = reserved ? cursor_u64(cursor) : 0;
    stack->size = MIN(filled, reserved);
}

bool record_decode_sample(const struct perf_event_header *record,
                          const struct perf_event_attr *attr, enum machine machine,
                          struct sample *sample)
{
    struct cursor cursor = body_of(record);
    uint64_t type = attr->sample_type;

    /* The array of regions is long, and only the first is used here. */
    memset(sample, 0, offsetof(struct sample, regions[1]));
    sample->region_count = 1;
    sample->machine = machine;
    sample->in_kernel = (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    /* perf marks even its timer as precise, though only hardware can be skewed. */
    sample->skewed = attr->precise_ip > 0 && attr->type != PERF_TYPE_SOFTWARE && !sample->in_kernel;

    skip_words(&cursor, type, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP);
    if (type & PERF_SAMPLE_TID) {
        sample->pid = cursor_u32(&cursor);
        sample->tid = cursor_u32(&cursor);
    }
    if (type & PERF_SAMPLE_TIME)
        sample->time_ns = cursor_u64(&cursor);
    skip_words(&cursor, type,
               PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU);
    sample->period = type & PERF_SAMPLE_PERIOD ? cursor_u64(&cursor) : attr->sample_period;
    if (type & PERF_SAMPLE_READ)
        skip_counters(&cursor, attr->read_format);
    if (type & PERF_SAMPLE_CALLCHAIN)
        decode_kernel_chain(&cursor, sample);
    sample->kernel_cut = sample->kernel_depth == (attr->sample_max_stack ?: PERF_MAX_STACK_DEPTH) ||
                         sample->kernel_depth == SAMPLE_MAX_KERNEL_FRAMES;
    if (type & PERF_SAMPLE_RAW)
        cursor_take(&cursor, cursor_u32(&cursor), 1);
    if (type & PERF_SAMPLE_BRANCH_STACK)
        skip_branches(&cursor, attr->branch_sample_type);
    if ((uintptr_t)cursor.next % sizeof(uint64_t) != 0)
        return false;
    if (type & PERF_SAMPLE_REGS_USER)
        decode_registers(&cursor, attr->sample_regs_user, sample);
    if (type & PERF_SAMPLE_STACK_USER)
        decode_stack(&cursor, &sample->regions[0]);
    if (cursor.failed)
        return false;
    sample->regions[0].start = sample_register(sample, machine_registers(machine)->sp);
    return true;
}

struct perf_event_header *record_copy(const struct perf_event_header *record,
                                      const struct perf_event_attr *attr)
{
    struct sample sample;
    if (record->type != PERF_RECORD_SAMPLE ||
        !record_decode_sample(record, attr, MACHINE_UNKNOWN, &sample) || !sample.regions[0].size)
        return g_memdup2(record, record->size);

    /* The stack lies between its reserved and its filled size. Nothing after those is read. */
    uint64_t filled = sample.regions[0].size;
    size_t start = sample.regions[0].bytes - (const uint8_t *)record, end = start + filled;
    struct perf_event_header *copy = memcpy(g_malloc(end + sizeof filled), record, end);
    memcpy((uint8_t *)copy + start - sizeof filled, &filled, sizeof filled);
    memcpy((uint8_t *)copy + end, &filled, sizeof filled);
    copy->size = end + sizeof filled;
    return copy;
}

/*
 * Finds one of the words that samples carry at their start, and other records in a trailer.
 * `before` and `after` are the fields on its two sides.
 */
static uint64_t common_field(const struct perf_event_header *record,
                             const struct perf_event_attr *attr, uint64_t before, uint64_t after)
{
    struct cursor cursor = body_of(record);
    if (record->type == PERF_RECORD_SAMPLE) {
        skip_words(&cursor, attr->sample_type, before);
    } else if (attr->sample_id_all) {
        size_t from_end = (1 + __builtin_popcountll(attr->sample_type & after)) * sizeof(uint64_t);
        cursor_take(&cursor, cursor_left(&cursor) - from_end, 1);
    } else {
        return 0;
    }
    return cursor_u64(&cursor);
}

#define BEFORE_TIME (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID)
#define AFTER_ID (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

uint64_t record_time(const struct perf_event_header *record, const struct perf_event_attr *attr)
{
    if (!(attr->sample_type & PERF_SAMPLE_TIME))
        return 0;
    return common_field(record, attr, BEFORE_TIME, PERF_SAMPLE_ID | AFTER_ID);
}

uint64_t record_event_id(const struct perf_event_header *record, const struct perf_event_attr *attr)
{
    if (attr->sample_type & PERF_SAMPLE_IDENTIFIER)
        return common_field(record, attr, 0, 0);
    if (!(attr->sample_type & PERF_SAMPLE_ID))
        return 0;
    return common_field(record, attr, BEFORE_TIME | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR, AFTER_ID);
}

static void decode_file_id(struct cursor *cursor, struct file_id *file)
{
    uint32_t major = cursor_u32(cursor);
    file->device = makedev(major, cursor_u32(cursor));
    file->inode = cursor_u64(cursor);
    file->generation = cursor_u64(cursor);
}

static void decode_build_id(struct cursor *cursor, struct memory_map *map)
{
    uint8_t size = cursor_u32(cursor);
    map->build_id_size = MIN(size, RECORDED_BUILD_ID_SIZE);
    map->build_id = cursor_take(cursor, RECORDED_BUILD_ID_SIZE, 1);
}

static bool decode_map(struct cursor *cursor, const struct perf_event_header *record,
                       struct memory_map *map)
{
    bool executable = !(record->misc & PERF_RECORD_MISC_MMAP_DATA);
    map->start = cursor_u64(cursor);
    map->end = map->start + cursor_u64(cursor);
    map->file_offset = cursor_u64(cursor);
    if (record->type == PERF_RECORD_MMAP2) {
        if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID)
            decode_build_id(cursor, map);
        else
            decode_file_id(cursor, &map->file);
        executable = cursor_u32(cursor) & PROT_EXEC;
        cursor_u32(cursor);
    }
    map->path = cursor_string(cursor);
    return executable && map->start < map->end;
}

bool record_decode_process_event(const struct perf_event_header *record,
                                 const struct perf_event_attr *attr, struct process_event *event)
{
    struct cursor cursor = body_of(record);
    *event = (struct process_event){.time_ns = record_time(record, attr)};
    event->pid = cursor_u32(&cursor);

    switch (record->type) {
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        event->type = record->type == PERF_RECORD_FORK ? PROCESS_FORK : PROCESS_EXIT;
        event->parent_pid = cursor_u32(&cursor);
        event->tid = cursor_u32(&cursor);
        event->parent_tid = cursor_u32(&cursor);
        return !cursor.failed;
    case PERF_RECORD_COMM:
        event->type = record->misc & PERF_RECORD_MISC_COMM_EXEC ? PROCESS_EXEC : PROCESS_RENAME;
        event->tid = cursor_u32(&cursor);
        g_strlcpy(event->comm, cursor_string(&cursor), sizeof event->comm);
        return !cursor.failed;
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        event->type = PROCESS_MAP;
        event->tid = cursor_u32(&cursor);
        return decode_map(&cursor, record, &event->map) && !cursor.failed;
    default:
        return false;
    }
}

uint64_t record_lost_count(const struct perf_event_header *record)
{
    struct cursor cursor = body_of(record);
    if (record->type == PERF_RECORD_LOST)
        cursor_u64(&cursor);
    return cursor_u64(&cursor);
}
