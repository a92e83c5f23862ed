/* The formats are described in Linux's tools/perf/Documentation: jit-interface and jitdump. */
#include "unwind/symbols/jit_file.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "unwind/cursor.h"
#include "unwind/symbols/demangle.h"

#define BUFFER_SIZE (64 << 10)
#define MAX_BYTES_PER_UPDATE (256 << 20)
#define MAX_NAME_SIZE 1024
#define MAX_BLOCK_SIZE ((1 << 30) - 1)
#define TAIL_SIZE 64
/* File times come from a clock that may be a scheduler tick behind. */
#define FILE_CLOCK_LAG_NS 10000000

#define DUMP_MAGIC 0x4a695444
#define DUMP_HEADER_SIZE 40
#define DUMP_HAS_OWN_CLOCK 1
#define DUMP_RECORD_HEADER_SIZE 16
#define DUMP_FIXED_SIZE 64 /* enough for all of any record that comes before a name */
#define DUMP_NAME_OFFSET 56

enum dump_record {
    DUMP_CODE_LOAD,
    DUMP_CODE_MOVE,
};

struct jit_file {
    int fd;
    enum jit_format format;
    GArray *log;
    uint64_t position; /* of the first byte not yet taken in */
    struct stat status;
    struct time_span written; /* when what is being read was */
    uint64_t updated_ns;
    int64_t allowance;
    bool in_long_line, has_times;
    char tail[TAIL_SIZE]; /* the bytes before `position`, to notice a file written anew */
};

struct jit_file *jit_file_new(int fd, enum jit_format format, uint64_t absent_ns)
{
    struct jit_file *file = g_new0(struct jit_file, 1);

    file->fd = fd;
    file->format = format;
    file->log = g_array_new(false, false, sizeof(struct jit_block));
    file->updated_ns = absent_ns;
    return file;
}

void jit_file_free(struct jit_file *file)
{
    if (!file)
        return;
    close(file->fd);
    g_array_unref(file->log);
    g_free(file);
}

int jit_file_fd(const struct jit_file *file)
{
    return file->fd;
}

static void add_block(struct jit_file *file, uint64_t start, uint64_t size, struct time_span made,
                      uint64_t record)
{
    if (size <= MAX_BLOCK_SIZE)
        jit_log_add(file->log, &(struct jit_block){
                                   .start = start, .size = size, .made = made, .record = record});
}

static bool take_hexadecimal(const char **text, uint64_t *value)
{
    char *end;

    *text += strspn(*text, " \t");
    if (!g_ascii_isxdigit(**text))
        return false;
    *value = strtoull(*text, &end, 16);
    *text = end;
    return *end == ' ' || *end == '\t';
}

/* A line is "START SIZE NAME". Returns the name, or NULL. */
static const char *parse_line(const char *line, uint64_t *start, uint64_t *size)
{
    if (g_str_has_prefix(line, "\xef\xbb\xbf"))
        line += 3;
    if (!take_hexadecimal(&line, start) || !take_hexadecimal(&line, size))
        return NULL;
    return line + strspn(line, " \t");
}

/* Returns how many bytes it is done with. A last line waits for its newline. */
static uint64_t take_lines(struct jit_file *file, char *bytes, size_t length)
{
    size_t at = 0;

    while (at < length) {
        char *end = memchr(bytes + at, '\n', length - at);
        uint64_t start, size;

        if (!end && (at > 0 || length < BUFFER_SIZE))
            break;
        if (!file->in_long_line && parse_line(bytes + at, &start, &size))
            add_block(file, start, size, file->written, file->position + at);
        file->in_long_line = !end;
        at = end ? (size_t)(end - bytes) + 1 : length;
    }
    return at;
}

static void move_block(struct jit_file *file, struct cursor *record, struct time_span made)
{
    uint64_t from = cursor_unsigned(record, 8), to = cursor_unsigned(record, 8);
    uint64_t size = cursor_unsigned(record, 8);

    for (guint i = file->log->len; i-- > 0 && !record->failed; file->allowance--) {
        const struct jit_block *block = &g_array_index(file->log, struct jit_block, i);
        if (block->start == from) {
            add_block(file, to, size, made, block->record);
            return;
        }
    }
}

static void take_record(struct jit_file *file, struct cursor record, uint64_t offset)
{
    uint64_t type = cursor_unsigned(&record, 4);
    cursor_take(&record, 4); /* size */
    uint64_t time_ns = cursor_unsigned(&record, 8);
    cursor_take(&record, 16); /* process, thread, virtual address */

    /* A time in the future is from some other clock. */
    struct time_span made = file->has_times && time_ns <= (uint64_t)g_get_monotonic_time() * 1000
                                ? (struct time_span){time_ns, time_ns}
                                : file->written;
    if (type == DUMP_CODE_LOAD) {
        uint64_t start = cursor_unsigned(&record, 8), size = cursor_unsigned(&record, 8);
        if (!record.failed)
            add_block(file, start, size, made, offset);
    } else if (type == DUMP_CODE_MOVE) {
        move_block(file, &record, made);
    }
}

static uint64_t take_dump_header(struct jit_file *file, struct cursor header)
{
    uint64_t magic = cursor_unsigned(&header, 4);
    cursor_take(&header, 4); /* version */
    uint64_t size = cursor_unsigned(&header, 4);
    cursor_take(&header, 20); /* machine, padding, process, time */
    file->has_times = !(cursor_unsigned(&header, 8) & DUMP_HAS_OWN_CLOCK);

    return !header.failed && magic == DUMP_MAGIC && size >= DUMP_HEADER_SIZE ? size : 0;
}

/* Returns how many bytes it is done with, which includes the code that it has no use for. */
static uint64_t take_records(struct jit_file *file, const char *bytes, size_t length)
{
    uint64_t at = 0;

    if (file->position == 0)
        return take_dump_header(file, cursor_over(bytes, length));
    while (at + DUMP_RECORD_HEADER_SIZE <= length && file->allowance > 0) {
        uint32_t size;
        memcpy(&size, bytes + at + 4, sizeof size);
        size_t fixed = MIN(size, DUMP_FIXED_SIZE);
        if (size < DUMP_RECORD_HEADER_SIZE || at + fixed > length ||
            file->position + at + size > (uint64_t)file->status.st_size)
            break;
        take_record(file, cursor_over(bytes + at, fixed), file->position + at);
        at += size;
    }
    return at;
}

static void read_tail(const struct jit_file *file, char tail[TAIL_SIZE])
{
    size_t size = MIN(file->position, TAIL_SIZE);

    memset(tail, 0, TAIL_SIZE);
    if (pread(file->fd, tail, size, (off_t)(file->position - size)) < 0)
        tail[0] = '\0';
}

static void read_new_bytes(struct jit_file *file)
{
    g_autofree char *bytes = g_malloc(BUFFER_SIZE + 1);
    char tail[TAIL_SIZE];

    /* A JVM writes its whole map again each time that it is asked. */
    read_tail(file, tail);
    if (memcmp(tail, file->tail, TAIL_SIZE) != 0) {
        g_array_set_size(file->log, 0);
        file->position = 0;
        file->in_long_line = false;
    }

    file->allowance = MAX_BYTES_PER_UPDATE;
    for (uint64_t taken = 1;
         taken > 0 && file->allowance > 0 && file->position < (uint64_t)file->status.st_size;
         file->position += taken) {
        ssize_t got =
            pread(file->fd, bytes, MIN(BUFFER_SIZE, file->status.st_size - file->position),
                  (off_t)file->position);
        if (got <= 0)
            break;
        bytes[got] = '\0';
        taken = file->format == JIT_DUMP ? take_records(file, bytes, got)
                                         : take_lines(file, bytes, got);
        file->allowance -= got;
    }
    read_tail(file, file->tail);
}

void jit_file_update(struct jit_file *file)
{
    uint64_t before_ns = (uint64_t)g_get_monotonic_time() * 1000;
    struct stat status;

    if (fstat(file->fd, &status) < 0)
        return;
    if (file->allowance <= 0 || status.st_size != file->status.st_size ||
        memcmp(&status.st_mtim, &file->status.st_mtim, sizeof status.st_mtim) != 0) {
        uint64_t now_ns = (uint64_t)g_get_monotonic_time() * 1000;
        double age_ns = (double)g_get_real_time() * 1e3 - (double)status.st_mtim.tv_sec * 1e9 -
                        (double)status.st_mtim.tv_nsec - FILE_CLOCK_LAG_NS;

        file->status = status;
        file->written.earliest_ns = file->updated_ns;
        file->written.latest_ns =
            now_ns - (uint64_t)CLAMP(age_ns, 0, (double)(now_ns - file->updated_ns));
        read_new_bytes(file);
    }
    if (file->allowance > 0)
        file->updated_ns = before_ns;
}

static bool read_name(const struct jit_file *file, const struct jit_block *block, GString *name)
{
    char text[MAX_NAME_SIZE];
    uint64_t offset = block->record + (file->format == JIT_DUMP ? DUMP_NAME_OFFSET : 0);
    ssize_t got = pread(file->fd, text, sizeof text - 1, (off_t)offset);
    const char *found = text;

    text[MAX(got, 0)] = '\0';
    if (file->format == JIT_PERF_MAP) {
        uint64_t start, size;
        text[strcspn(text, "\n")] = '\0';
        found = parse_line(g_strchomp(text), &start, &size);
        if (!found || start != block->start || size != block->size)
            return false;
    }
    return g_string_assign(name, found)->len > 0;
}

void jit_file_name(struct jit_file *file, const struct jit_sample *samples, size_t count,
                   names_fn *receive, void *context)
{
    g_autofree struct jit_candidates *candidates = g_new(struct jit_candidates, count);
    g_autoptr(GString) name = g_string_new(NULL);
    g_autoptr(GString) other = g_string_new(NULL);
    g_autoptr(Demangler) demangler = demangler_new();

    jit_file_update(file);
    if (file->allowance <= 0) /* what is still unread may replace any block */
        return;
    jit_log_find(file->log, samples, count, candidates);
    for (size_t i = 0; i < count; i++) {
        const struct jit_candidates *found = &candidates[i];
        if (found->count == 0 || !read_name(file, found->last, name))
            continue;
        bool certain = found->count == 1 ||
                       (found->count == 2 && found->first && read_name(file, found->first, other) &&
                        g_string_equal(name, other));
        const char *function =
            is_mangled(name->str) ? demangler_name(demangler, name->str) : name->str;
        receive(i, &(struct source_name){.function = certain ? function : NULL}, 1, context);
    }
}
