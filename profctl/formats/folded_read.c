#include "profctl/formats/folded_read.h"

#include <string.h>

#include "proto/profile_fold.h"

#define MAX_LINE_BYTES (16 << 20)
#define QUOTED_BYTES 40
#define INCOMPLETE_PREFIX "[incomplete:"

struct folded_reader {
    struct profile *profile;
    GHashTable *frames; /* from an element's text */
    GString *previous;  /* the frames of the last stack, with NULs for semicolons */
    GArray *path;       /* struct element, for each of those */
    size_t line_number;
    size_t lines, lines_with_two_counts;
    bool saw_waiting, saw_running;
};

struct element {
    size_t end; /* of its text */
    uint32_t node;
};

struct folded_reader *folded_reader_new(struct profile *profile)
{
    struct folded_reader *reader = g_new(struct folded_reader, 1);
    *reader = (struct folded_reader){
        .profile = profile,
        .frames = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .previous = g_string_new(NULL),
        .path = g_array_new(false, false, sizeof(struct element)),
    };
    return reader;
}

void folded_reader_free(struct folded_reader *reader)
{
    g_hash_table_unref(reader->frames);
    g_string_free(reader->previous, true);
    g_array_unref(reader->path);
    g_free(reader);
}

static enum frame_kind take_kind(char *name)
{
    static const char *const states[] = {"[sleeping]", "[waiting for I/O]", "[waiting for a CPU]",
                                         NULL};
    for (enum frame_kind kind = FRAME_KERNEL; kind <= FRAME_JIT; kind++) {
        if (g_str_has_suffix(name, folded_suffix(kind))) {
            name[strlen(name) - strlen(folded_suffix(kind))] = '\0';
            return kind;
        }
    }
    return g_strv_contains(states, name) ? FRAME_STATE : FRAME_USER;
}

static uint32_t add_frame(struct folded_reader *reader, const char *element)
{
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(reader->frames, element));
    if (id)
        return id;
    g_autofree char *name = g_strstrip(g_strdup(element));
    struct profile_frame frame = {.kind = take_kind(name)};
    frame.name = profile_add_string(reader->profile, name);
    id = profile_add_frame(reader->profile, &frame);
    g_hash_table_insert(reader->frames, g_strdup(element), GUINT_TO_POINTER(id));
    return id;
}

/* Files are mostly sorted, so a stack mostly starts as the one before did. */
static uint32_t add_nodes(struct folded_reader *reader, char *frames)
{
    size_t length = strlen(frames), start = 0;
    uint32_t node = 0;
    bool same = true;
    guint depth = 0;
    for (; start < length; depth++) {
        size_t end = strchrnul(frames + start, ';') - frames;
        frames[end] = '\0';
        same = same && depth < reader->path->len &&
               g_array_index(reader->path, struct element, depth).end == end &&
               memcmp(frames + start, reader->previous->str + start, end - start) == 0;
        if (depth == reader->path->len)
            g_array_set_size(reader->path, depth + 1);
        struct element *element = &g_array_index(reader->path, struct element, depth);
        if (!same)
            *element = (struct element){
                end, profile_add_node(reader->profile, node, add_frame(reader, frames + start))};
        node = element->node;
        start = end + 1;
    }
    g_array_set_size(reader->path, depth);
    g_string_overwrite_len(reader->previous, 0, frames, (gssize)length);
    return node;
}

/* Ends the first element of `*text`, and moves past it. */
static char *take_element(char **text)
{
    char *element = *text, *end = strchrnul(element, ';');
    *text = *end ? end + 1 : end;
    *end = '\0';
    return g_strstrip(element);
}

void folded_reader_add(struct folded_reader *reader, char *stack, const struct profile_task *task,
                       double count)
{
    struct profile *profile = reader->profile;
    struct profile_task named = *task;
    const char *process = take_element(&stack);
    if (!named.labels[LABEL_COMM])
        named.labels[LABEL_COMM] = profile_add_string(profile, process);

    struct profile_stack read = {.task = profile_add_task(profile, &named)};
    if (g_str_has_prefix(stack, INCOMPLETE_PREFIX)) {
        char *reason = take_element(&stack) + strlen(INCOMPLETE_PREFIX);
        *strchrnul(reason, ']') = '\0';
        read.incomplete = profile_add_string(profile, *reason ? reason : "unknown");
    }
    read.node = add_nodes(reader, stack);
    profile_count(profile, profile_add_stack(profile, &read), count);

    bool waiting = profile_get_frame(profile, profile_get_node(profile, read.node)->frame)->kind ==
                   FRAME_STATE;
    reader->saw_waiting |= waiting;
    reader->saw_running |= !waiting;
}

enum profile_kind folded_reader_kind(const struct folded_reader *reader)
{
    if (!reader->saw_waiting)
        return PROFILE_CPU;
    return reader->saw_running ? PROFILE_WALL : PROFILE_OFF_CPU;
}

static char *skip_spaces_back(const char *start, char *end)
{
    while (end > start && g_ascii_isspace(end[-1]))
        end--;
    return end;
}

/* The start of the word that ends at `end`. */
static char *skip_word_back(const char *start, char *end)
{
    while (end > start && !g_ascii_isspace(end[-1]) && end[-1] != ';')
        end--;
    return end;
}

static bool parse_count(const char *word, double *count)
{
    char *end;
    *count = g_ascii_strtod(word, &end);
    return end > word && !*end && !word[strspn(word, G_CSET_DIGITS ".eE+-")] && *count >= 0 &&
           *count <= PROFILE_MAX_COUNT;
}

static bool reject_line(const struct folded_reader *reader, const char *word, GError **error)
{
    bool has_comma = strchr(word, ',') && !word[strspn(word, G_CSET_DIGITS ",.")];
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL,
                "line %zu: expected a stack, a space and a count, but the line ends in \"%s\"%s",
                reader->line_number, word + strlen(word) - MIN(strlen(word), QUOTED_BYTES),
                has_comma ? "; write counts without commas, as in 1234.5" : "");
    return false;
}

static bool read_line(struct folded_reader *reader, char *line, char *end, GError **error)
{
    /* Files that were joined with cat have marks in the middle. */
    if (g_str_has_prefix(line, BYTE_ORDER_MARK))
        line += strlen(BYTE_ORDER_MARK);
    end = skip_spaces_back(line, end);
    *end = '\0';
    if (end == line || (line[0] == '#' && (!line[1] || line[1] == ' ')))
        return true;

    char *word = skip_word_back(line, end);
    char *stack_end = skip_spaces_back(line, word);
    double count;
    if (stack_end == word || stack_end == line || !parse_count(word, &count))
        return line[0] == '#' || reject_line(reader, word, error);
    *stack_end = '\0';

    double other;
    char *previous_word = skip_word_back(line, stack_end);
    reader->lines++;
    reader->lines_with_two_counts +=
        previous_word > line && previous_word[-1] != ';' && parse_count(previous_word, &other);
    folded_reader_add(reader, line, &(struct profile_task){0}, count);
    return true;
}

static bool reject(GError **error, size_t line_number, const char *problem)
{
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL, "line %zu: %s", line_number, problem);
    return false;
}

bool folded_reader_feed(struct folded_reader *reader, GString *text, bool last, GError **error)
{
    char *line = text->str, *limit = text->str + text->len;
    while (line < limit) {
        char *end = line + strcspn(line, "\r\n");
        if (end < limit && !*end)
            return reject(error, reader->line_number + 1,
                          "a NUL byte: this is not a profile, or is text in UTF-16 and not UTF-8");
        if (end - line > MAX_LINE_BYTES)
            return reject(error, reader->line_number + 1, "longer than the limit of 16 MB");
        /* A carriage return's line feed may be yet to come. */
        if (end + 1 >= limit && !last)
            break;
        char *next = end + (end < limit) + (end[0] == '\r' && end[1] == '\n');
        reader->line_number++;
        if (!read_line(reader, line, end, error))
            return false;
        line = next;
    }
    g_string_erase(text, 0, line - text->str);

    if (last && reader->lines > 2 && reader->lines_with_two_counts == reader->lines)
        return reject(error, 1,
                      "every line ends in two counts, as in a difference; give the two profiles to "
                      "'profctl diff'");
    return true;
}
