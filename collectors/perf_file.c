#include "collectors/perf_file.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "collectors/record.h"

#define MAGIC "PERFILE2"
#define MAGIC_SIZE 8
#define PIPED_HEADER_SIZE 16
#define BUFFER_SIZE (256U << 10)
/* Of a mapped file, about this much stays resident. */
#define RESIDENT_BYTES (32U << 20)

enum {
    RECORD_FIRST_OF_PERF = 64, /* from here on they are perf's own, not the kernel's */
    RECORD_TRACING_DATA = 66,
    RECORD_ROUND = 68,
    RECORD_AUXTRACE = 71,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED_PADDED = 83,
};

/* Bytes that arrive in pieces, which may end inside a record. */
struct buffer {
    uint8_t *bytes;
    size_t filled;
};

struct reader {
    struct perf_header *header;
    struct record_queue queue;
    ZSTD_DCtx *zstd;
    struct buffer inflated;
    bool inflating, damaged;
    uint64_t to_skip; /* data that follows a record without counting in its size */
};

static void take_buffer(struct reader *reader, struct buffer *buffer);

/* All compressed records together are one stream. */
static void decompress(struct reader *reader, struct cursor compressed)
{
    struct buffer *buffer = &reader->inflated;
    ZSTD_inBuffer input = {compressed.next, cursor_left(&compressed), 0};
    reader->inflating = true;
    for (bool more = true; more && !reader->damaged;) {
        ZSTD_outBuffer output = {buffer->bytes, BUFFER_SIZE, buffer->filled};
        reader->damaged = ZSTD_isError(ZSTD_decompressStream(reader->zstd, &output, &input));
        more = input.pos < input.size || output.pos == output.size;
        buffer->filled = output.pos;
        take_buffer(reader, buffer);
    }
    reader->inflating = false;
}

static void take_record(struct reader *reader, const struct perf_event_header *record, bool lasts)
{
    struct cursor body = cursor_over(record + 1, record->size - sizeof *record);
    if (record->type < RECORD_FIRST_OF_PERF) {
        const struct perf_event_attr *event = perf_header_event_of(reader->header, record);
        if (event)
            record_queue_add(&reader->queue, record, event, lasts);
    } else if (record->type == RECORD_ROUND) {
        record_queue_end_round(&reader->queue);
    } else if (reader->inflating) {
        reader->damaged = true;
    } else if (record->type == RECORD_COMPRESSED) {
        decompress(reader, body);
    } else if (record->type == RECORD_COMPRESSED_PADDED) {
        decompress(reader, cursor_part(&body, cursor_u64(&body)));
    } else if (record->type == RECORD_TRACING_DATA) {
        reader->to_skip = cursor_u32(&body);
    } else if (record->type == RECORD_AUXTRACE) {
        reader->to_skip = cursor_u64(&body);
    } else {
        perf_header_read_record(reader->header, record);
    }
}

/* Returns false if no whole record comes next. */
static bool take_next(struct reader *reader, struct cursor *bytes, bool lasts)
{
    uint64_t skipped = MIN(reader->to_skip, cursor_left(bytes));
    cursor_take(bytes, skipped, 1);
    reader->to_skip -= skipped;

    struct perf_event_header header;
    if (reader->damaged || cursor_left(bytes) < sizeof header)
        return false;
    memcpy(&header, bytes->next, sizeof header);
    reader->damaged = header.size < sizeof header;
    if (reader->damaged || header.size > cursor_left(bytes))
        return false;

    /* A compressed record has any length, and leaves the next one unaligned. */
    const void *record = cursor_take(bytes, header.size, 1);
    g_autofree void *aligned =
        (uintptr_t)record % sizeof(uint64_t) ? g_memdup2(record, header.size) : NULL;
    take_record(reader, aligned ? aligned : record, lasts && !aligned);
    return true;
}

static void take_buffer(struct reader *reader, struct buffer *buffer)
{
    struct cursor bytes = cursor_over(buffer->bytes, buffer->filled);
    while (take_next(reader, &bytes, false))
        continue;
    buffer->filled = cursor_left(&bytes);
    memmove(buffer->bytes, bytes.next, buffer->filled);
}

static enum perf_file_end unreadable(GError **error, const char *why)
{
    g_set_error_literal(error, G_FILE_ERROR, G_FILE_ERROR_INVAL, why);
    return PERF_FILE_UNREADABLE;
}

static enum perf_file_end read_pipe(struct reader *reader, int fd, GError **error)
{
    uint64_t header_size = 0;
    if (read(fd, &header_size, sizeof header_size) < 0 || header_size != PIPED_HEADER_SIZE)
        return unreadable(error, "only what `perf record -o -` writes can be read from a pipe; "
                                 "give the file's name");
    g_autofree uint8_t *bytes = g_malloc(BUFFER_SIZE);
    struct buffer buffer = {bytes, 0};
    while (!reader->damaged) {
        ssize_t size =
            TEMP_FAILURE_RETRY(read(fd, bytes + buffer.filled, BUFFER_SIZE - buffer.filled));
        if (size <= 0)
            return size < 0 || buffer.filled > 0 ? PERF_FILE_CUT_SHORT : PERF_FILE_WHOLE;
        buffer.filled += size;
        take_buffer(reader, &buffer);
    }
    return PERF_FILE_CUT_SHORT;
}

/* Most of each sample is room for a stack that was not used, so mapping beats reading. */
static enum perf_file_end read_mapped(struct reader *reader, GMappedFile *mapped, GError **error)
{
    uint8_t *start = (uint8_t *)g_mapped_file_get_contents(mapped);
    size_t size = g_mapped_file_get_length(mapped);
    if (size < PIPED_HEADER_SIZE || memcmp(start, MAGIC, MAGIC_SIZE) != 0)
        return unreadable(error, "this is not a little-endian perf.data file");

    struct cursor records = cursor_over(start + MAGIC_SIZE, size - MAGIC_SIZE);
    if (cursor_u64(&records) != PIPED_HEADER_SIZE &&
        !perf_header_read_file(reader->header, cursor_over(start, size), &records))
        return unreadable(error, "the header of this perf.data file is damaged");

    for (uint8_t *resident = start; take_next(reader, &records, true);) {
        if (records.next - resident < (ptrdiff_t)RESIDENT_BYTES)
            continue;
        madvise(resident, RESIDENT_BYTES / 2, MADV_DONTNEED);
        resident += RESIDENT_BYTES / 2;
    }
    return reader->damaged || cursor_left(&records) > 0 ? PERF_FILE_CUT_SHORT : PERF_FILE_WHOLE;
}

enum perf_file_end perf_file_read(int fd, struct perf_header *header, record_fn *deliver,
                                  void *context, GError **error)
{
    struct stat file;
    bool regular = fstat(fd, &file) == 0 && S_ISREG(file.st_mode);
    g_autoptr(GMappedFile) mapped = regular ? g_mapped_file_new_from_fd(fd, false, error) : NULL;
    if (regular && !mapped)
        return PERF_FILE_UNREADABLE;

    g_autofree uint8_t *inflated = g_malloc(BUFFER_SIZE);
    struct reader reader = {.header = header, .zstd = ZSTD_createDCtx(), .inflated = {inflated, 0}};
    record_queue_init(&reader.queue, deliver, context);
    enum perf_file_end end =
        mapped ? read_mapped(&reader, mapped, error) : read_pipe(&reader, fd, error);
    record_queue_finish(&reader.queue);
    ZSTD_freeDCtx(reader.zstd);
    return end == PERF_FILE_WHOLE && reader.inflated.filled > 0 ? PERF_FILE_CUT_SHORT : end;
}
