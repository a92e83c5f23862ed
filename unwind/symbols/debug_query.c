#include "unwind/symbols/debug_query.h"

#include <glib.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "unwind/symbols/elf_file.h"

#define MAX_ANSWER_BYTES_PER_ADDRESS 4096
#define MAX_ANSWER_BYTES_BESIDES (1 << 20)

#define MAX_WAITING 2
#define COSTLY_NS 8000000
#define SMALL_KEPT_US (120 * G_TIME_SPAN_SECOND)
#define LARGE_KEPT_US (10 * G_TIME_SPAN_SECOND)

struct reader {
    struct child child;
    char *subject; /* its task and its files */
    int64_t started_us;
};

struct debug_readers {
    pthread_mutex_t lock;
    GQueue waiting; /* the one that has waited longest first */
    char *memory_bytes;
    struct child_usage *usage;
};

struct answers {
    FILE *stream;
    uint64_t allowance;
    GStringChunk *strings;
};

static bool read_string(struct answers *answers, const char **string)
{
    char text[ELF_STRING_MAX];

    for (size_t length = 0; length < sizeof text && answers->allowance > 0; length++) {
        int c = getc_unlocked(answers->stream);
        if (c == EOF)
            break;
        answers->allowance--;
        text[length] = (char)c;
        if (c == '\0') {
            *string = length ? g_string_chunk_insert(answers->strings, text) : NULL;
            return true;
        }
    }
    return false;
}

static bool read_names(struct answers *answers, struct source_name *names, size_t depth)
{
    g_string_chunk_clear(answers->strings);
    for (size_t i = 0; i < depth; i++) {
        if (fread(&names[i].line, sizeof names[i].line, 1, answers->stream) != 1 ||
            !read_string(answers, &names[i].function) || !read_string(answers, &names[i].file))
            return false;
    }
    return true;
}

/* Returns the child's peak memory, or 0 if it did not get as far as to report it. */
static uint64_t read_answers(FILE *stream, size_t count, names_fn *receive, void *context)
{
    g_autoptr(GStringChunk) strings = g_string_chunk_new(ELF_STRING_MAX);
    struct answers answers = {
        .stream = stream,
        .allowance = (uint64_t)count * MAX_ANSWER_BYTES_PER_ADDRESS + MAX_ANSWER_BYTES_BESIDES,
        .strings = strings,
    };
    struct source_name names[MAX_INLINE_DEPTH];
    struct debug_answer answer;

    for (size_t next = 0; fread(&answer, sizeof answer, 1, stream) == 1; next = answer.index + 1) {
        if (answer.depth == 0)
            return (uint64_t)answer.index * 1024;
        if (answer.index < next || answer.index >= count || answer.depth > MAX_INLINE_DEPTH ||
            !read_names(&answers, names, answer.depth))
            break;
        receive(answer.index, names, answer.depth, context);
    }
    return 0;
}

struct debug_readers *debug_readers_new(uint64_t memory_bytes, struct child_usage *usage)
{
    struct debug_readers *readers = g_new0(struct debug_readers, 1);

    pthread_mutex_init(&readers->lock, NULL);
    readers->memory_bytes = g_strdup_printf("%" PRIu64, memory_bytes);
    readers->usage = usage;
    return readers;
}

static void dismiss(struct debug_readers *readers, struct reader *reader)
{
    if (!reader)
        return;
    child_finish(&reader->child, readers->usage);
    g_free(reader->subject);
    g_free(reader);
}

void debug_readers_free(struct debug_readers *readers)
{
    while (readers->waiting.length > 0)
        dismiss(readers, g_queue_pop_head(&readers->waiting));
    pthread_mutex_destroy(&readers->lock);
    g_free(readers->memory_bytes);
    g_free(readers);
}

/* Takes out the reader that waits with `subject`, which may be NULL, and sweeps on the way. */
static struct reader *take_waiting(struct debug_readers *readers, const char *subject)
{
    struct reader *found = NULL;

    pthread_mutex_lock(&readers->lock);
    for (guint left = readers->waiting.length; left > 0; left--) {
        struct reader *reader = g_queue_pop_head(&readers->waiting);
        if (left > MAX_WAITING || poll(&(struct pollfd){reader->child.socket, POLLIN, 0}, 1, 0))
            dismiss(readers, reader);
        else if (!found && g_strcmp0(reader->subject, subject) == 0)
            found = reader;
        else
            g_queue_push_tail(&readers->waiting, reader);
    }
    pthread_mutex_unlock(&readers->lock);
    return found;
}

void debug_readers_sweep(struct debug_readers *readers)
{
    take_waiting(readers, NULL);
}

static bool is_worth_keeping(const struct reader *reader, uint64_t peak_bytes, bool more_soon)
{
    int64_t age_us = g_get_monotonic_time() - reader->started_us;

    if (peak_bytes == 0 || reader->child.cpu_ns < COSTLY_NS)
        return false;
    return peak_bytes <= SMALL_READER_BYTES ? age_us < SMALL_KEPT_US
                                            : more_soon && age_us < LARGE_KEPT_US;
}

static void keep(struct debug_readers *readers, struct reader *reader)
{
    pthread_mutex_lock(&readers->lock);
    g_queue_push_tail(&readers->waiting, reader);
    pthread_mutex_unlock(&readers->lock);
    debug_readers_sweep(readers);
}

static char *subject_of(const struct debug_query *query)
{
    struct stat file = {0};

    fstat(query->file, &file);
    return g_strdup_printf("%s %ju %ju %jd.%ld %d", query->task, (uintmax_t)file.st_dev,
                           (uintmax_t)file.st_ino, (intmax_t)file.st_ctim.tv_sec,
                           (long)file.st_ctim.tv_nsec, query->supplement >= 0);
}

static struct reader *start(struct debug_readers *readers, const struct debug_query *query)
{
    g_autofree struct reader *reader = g_new0(struct reader, 1);

    if (child_start(&reader->child, query->task, readers->memory_bytes,
                    (int[]){query->file, query->supplement}, environ) < 0)
        return NULL;
    reader->subject = subject_of(query);
    reader->started_us = g_get_monotonic_time();
    return g_steal_pointer(&reader);
}

static bool send_all(int socket, const void *bytes, size_t size)
{
    for (ssize_t sent; size > 0; size -= sent, bytes = (const char *)bytes + sent) {
        sent = TEMP_FAILURE_RETRY(send(socket, bytes, size, MSG_NOSIGNAL));
        if (sent < 0)
            return false;
    }
    return true;
}

/* Returns false unless the child has said that it has taken the query. */
static bool put_query(const struct reader *reader, const struct debug_query *query)
{
    int socket = reader->child.socket;
    char taken;

    return send_all(socket, &(uint64_t){query->count}, sizeof(uint64_t)) &&
           send_all(socket, query->addresses, query->count * sizeof *query->addresses) &&
           TEMP_FAILURE_RETRY(recv(socket, &taken, 1, 0)) == 1;
}

static struct reader *find_reader(struct debug_readers *readers, const struct debug_query *query)
{
    g_autofree char *subject = subject_of(query);
    struct reader *reader = take_waiting(readers, subject);

    if (reader && put_query(reader, query))
        return reader;
    dismiss(readers, reader);
    reader = start(readers, query);
    if (reader && put_query(reader, query))
        return reader;
    dismiss(readers, reader);
    return NULL;
}

static ssize_t read_socket(void *socket, char *bytes, size_t size)
{
    return TEMP_FAILURE_RETRY(read(*(int *)socket, bytes, size));
}

uint64_t debug_query_run(struct debug_readers *readers, const struct debug_query *query,
                         names_fn *receive, void *context)
{
    struct reader *reader = query->count > 0 ? find_reader(readers, query) : NULL;
    if (!reader)
        return 0;

    FILE *stream =
        fopencookie(&reader->child.socket, "r", (cookie_io_functions_t){.read = read_socket});
    uint64_t peak_bytes = stream ? read_answers(stream, query->count, receive, context) : 0;
    if (stream)
        fclose(stream);
    uint64_t cpu_ns = child_account(&reader->child, peak_bytes, readers->usage);
    if (is_worth_keeping(reader, peak_bytes, query->more_soon))
        keep(readers, reader);
    else
        dismiss(readers, reader);
    return cpu_ns;
}
