/* The format is in Linux's tools/perf/Documentation/perf.data-file-format.txt. */
#include "collectors/perf_header.h"

#include "collectors/record.h"

#define MAX_EVENTS 4096
#define FEATURE_BITS 256
#define MISC_HAS_BUILD_ID_SIZE (1 << 15)

enum {
    RECORD_ATTR = 64,
    RECORD_BUILD_ID = 67,
    RECORD_FEATURE = 80
};
enum {
    FEATURE_BUILD_IDS = 2,
    FEATURE_HOST = 3,
    FEATURE_RELEASE = 4,
    FEATURE_ARCH = 6
};

void perf_header_init(struct perf_header *header)
{
    *header = (struct perf_header){
        .events = g_ptr_array_new_with_free_func(g_free),
        .by_id = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .build_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
}

void perf_header_clear(struct perf_header *header)
{
    g_ptr_array_unref(header->events);
    g_hash_table_unref(header->by_id);
    g_hash_table_unref(header->build_ids);
    g_free(header->host);
    g_free(header->release);
    g_free(header->arch);
}

char *build_id_to_text(const uint8_t *bytes, size_t size)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < size; i++)
        g_string_append_printf(text, "%02x", bytes[i]);
    return g_string_free(text, false);
}

/* Reads an offset and a size, and returns that part of the file. */
static struct cursor read_section(struct cursor *from, struct cursor file)
{
    cursor_take(&file, cursor_u64(from), 1);
    return cursor_part(&file, cursor_u64(from));
}

/* The structure has grown over the years, and says how large it is. */
static struct perf_event_attr *read_event(struct perf_header *header, struct cursor *cursor)
{
    struct cursor ahead = *cursor;
    cursor_u32(&ahead);
    uint32_t size = cursor_u32(&ahead);
    const void *bytes = cursor_take(cursor, size, 1);
    if (!bytes || size < PERF_ATTR_SIZE_VER0 || header->events->len == MAX_EVENTS)
        return NULL;
    struct perf_event_attr *event = g_new0(struct perf_event_attr, 1);
    memcpy(event, bytes, MIN(size, sizeof *event));
    g_ptr_array_add(header->events, event);
    return event;
}

static void read_ids(struct perf_header *header, struct cursor ids, struct perf_event_attr *event)
{
    for (const void *id; event && (id = cursor_take(&ids, 1, sizeof(uint64_t)));)
        g_hash_table_insert(header->by_id, g_memdup2(id, sizeof(uint64_t)), event);
}

static void read_build_id(struct perf_header *header, uint16_t misc, struct cursor body)
{
    uint8_t id[RECORDED_BUILD_ID_SIZE + 4];
    cursor_u32(&body);
    cursor_copy(&body, id, sizeof id);
    const char *path = cursor_string(&body);
    size_t size = misc & MISC_HAS_BUILD_ID_SIZE ? id[RECORDED_BUILD_ID_SIZE] : SIZE_MAX;
    if (!body.failed && size > 0)
        g_hash_table_insert(header->build_ids, g_strdup(path),
                            build_id_to_text(id, MIN(size, RECORDED_BUILD_ID_SIZE)));
}

static void read_text(struct cursor cursor, char **text)
{
    cursor_u32(&cursor);
    g_free(*text);
    *text = g_strdup(cursor_string(&cursor));
}

static void read_feature(struct perf_header *header, uint64_t feature, struct cursor cursor)
{
    if (feature == FEATURE_HOST)
        read_text(cursor, &header->host);
    else if (feature == FEATURE_RELEASE)
        read_text(cursor, &header->release);
    else if (feature == FEATURE_ARCH)
        read_text(cursor, &header->arch);

    while (feature == FEATURE_BUILD_IDS && cursor_left(&cursor) > 0) {
        struct perf_event_header record;
        cursor_copy(&cursor, &record, sizeof record);
        read_build_id(header, record.misc, cursor_part(&cursor, record.size - sizeof record));
    }
}

bool perf_header_read_file(struct perf_header *header, struct cursor file, struct cursor *records)
{
    struct cursor start = file;
    cursor_take(&start, 2, sizeof(uint64_t));
    uint64_t entry_size = cursor_u64(&start);
    struct cursor events = read_section(&start, file);
    while (entry_size > 0 && cursor_left(&events) >= entry_size) {
        struct cursor entry = cursor_part(&events, entry_size);
        struct perf_event_attr *event = read_event(header, &entry);
        read_ids(header, read_section(&entry, file), event);
    }

    struct cursor rest = file;
    cursor_take(&rest, cursor_u64(&start), 1);
    uint64_t size = cursor_u64(&start);
    /* If perf was killed, the size is 0 and the records run to the end. */
    bool cut_short = size == 0 || size > cursor_left(&rest);
    *records = cursor_part(&rest, cut_short ? cursor_left(&rest) : size);

    uint8_t present[FEATURE_BITS / 8];
    read_section(&start, file);
    cursor_copy(&start, present, sizeof present);
    for (unsigned feature = 0; feature < FEATURE_BITS && !cut_short; feature++)
        if (present[feature / 8] & 1 << feature % 8)
            read_feature(header, feature, read_section(&rest, file));
    return !start.failed && header->events->len > 0;
}

void perf_header_read_record(struct perf_header *header, const struct perf_event_header *record)
{
    struct cursor body = cursor_over(record + 1, record->size - sizeof *record);
    if (record->type == RECORD_ATTR) {
        struct perf_event_attr *event = read_event(header, &body);
        read_ids(header, body, event);
    } else if (record->type == RECORD_BUILD_ID) {
        read_build_id(header, record->misc, body);
    } else if (record->type == RECORD_FEATURE) {
        uint64_t feature = cursor_u64(&body);
        read_feature(header, feature, body);
    }
}

const struct perf_event_attr *perf_header_event_of(const struct perf_header *header,
                                                   const struct perf_event_header *record)
{
    const struct perf_event_attr *first = header->events->len ? header->events->pdata[0] : NULL;
    if (header->events->len <= 1)
        return first;
    /* The records that perf makes up for processes that were already running have no ID. */
    uint64_t id = record_event_id(record, first);
    const struct perf_event_attr *event = g_hash_table_lookup(header->by_id, &id);
    return event ? event : first;
}

enum machine perf_header_machine(const struct perf_header *header,
                                 const struct perf_event_attr *event)
{
    /* The registers decide: a 32-bit perf on a 64-bit kernel asks for its own. */
    static const enum machine widest_first[] = {MACHINE_AARCH64, MACHINE_X86_64, MACHINE_ARM};
    if (header->arch && machine_from_name(header->arch) == MACHINE_UNKNOWN)
        return MACHINE_UNKNOWN;
    for (size_t i = 0; i < G_N_ELEMENTS(widest_first); i++)
        if (!(machine_registers(widest_first[i])->mask & ~event->sample_regs_user))
            return widest_first[i];
    return MACHINE_UNKNOWN;
}
