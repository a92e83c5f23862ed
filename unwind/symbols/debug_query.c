#include "unwind/symbols/debug_query.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "unwind/symbols/elf_file.h"

#define MAX_ANSWER_BYTES_PER_ADDRESS 4096
#define MAX_ANSWER_BYTES_BESIDES (1 << 20)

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

static bool start(const struct debug_query *query, struct child *child)
{
    g_autofree char *memory = g_strdup_printf("%" PRIu64, query->memory_bytes);
    int addresses = memfd_create("addresses", MFD_CLOEXEC);
    ssize_t size = (ssize_t)(query->count * sizeof *query->addresses);

    if (addresses < 0)
        return false;
    bool started = write(addresses, query->addresses, size) == size &&
                   child_start(child, query->task, memory,
                               (int[]){addresses, query->file, query->supplement}, environ) == 0;
    close(addresses);
    return started;
}

uint64_t debug_query_run(const struct debug_query *query, struct child_usage *usage,
                         names_fn *receive, void *context)
{
    struct child child;
    uint64_t peak_bytes = 0;

    if (query->count == 0 || !start(query, &child))
        return 0;
    FILE *stream = fdopen(child.output, "r");
    if (stream) {
        peak_bytes = read_answers(stream, query->count, receive, context);
        fclose(stream);
        child.output = -1;
    }
    return child_finish(&child, peak_bytes, usage);
}
