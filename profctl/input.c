#include "profctl/input.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "profctl/capture/replay.h"
#include "profctl/formats/folded_read.h"
#include "profctl/gathering.h"
#include "profctl/renaming.h"
#include "proto/profile_json.h"
#include "proto/protocol.h"

#define BLOCK_SIZE (256 << 10)
#define MAX_JSON_BYTES (1 << 30)
#define JSON_SPACE " \t\r\n"

struct file {
    const char *name;
    const struct cli_options *options;
    int fd;
    GString *text; /* read, and not yet used */
    bool ended, is_json;
};

static bool fail(GError **error, int cause)
{
    g_set_error_literal(error, G_FILE_ERROR, g_file_error_from_errno(cause), g_strerror(cause));
    return false;
}

static bool read_more(struct file *file, size_t wanted, GError **error)
{
    size_t length = file->text->len;
    g_string_set_size(file->text, length + wanted);
    while (length < file->text->len && !file->ended) {
        ssize_t size =
            TEMP_FAILURE_RETRY(read(file->fd, file->text->str + length, file->text->len - length));
        if (size < 0)
            return fail(error, errno);
        length += size;
        file->ended = size == 0;
    }
    g_string_truncate(file->text, length);
    return true;
}

static bool read_folded(struct file *file, struct gathering *gathering, GError **error)
{
    g_autoptr(Profile) profile = profile_new();
    profile_add_window(profile, &(struct profile_window){0});
    g_autoptr(FoldedReader) reader = folded_reader_new(profile);
    while (!file->ended)
        if (!folded_reader_feed(reader, file->text, false, error) ||
            !read_more(file, BLOCK_SIZE, error))
            return false;
    if (!folded_reader_feed(reader, file->text, true, error))
        return false;

    /* Other tools do not say what they counted, but the user may. */
    enum profile_kind kind = folded_reader_kind(reader);
    if (gathering->filter->has_kind &&
        (kind == PROFILE_CPU || gathering->filter->kind == PROFILE_WALL))
        kind = gathering->filter->kind;
    profile_info(profile)->kind = kind;
    if (kind != PROFILE_CPU)
        profile_last_window(profile)->period_ns = PROFILE_MICROSECOND_NS;
    return gathering_add(gathering, g_steal_pointer(&profile), error);
}

/* A window as a bare `subscribe` sends it. */
static struct profile *read_folded_window(const json_t *window, GError **error)
{
    json_auto_t *header = json_copy((json_t *)window);
    json_auto_t *tables =
        json_pack("{s:{s:[], s:[], s:[], s:s, s:s, s:s}, s:s}", "tables", "strings", "objects",
                  "tasks", "frames", "", "nodes", "", "stacks", "", "counts", "");
    json_object_update(header, tables);
    struct profile *profile = profile_from_json(header, error);
    if (!profile)
        return NULL;

    g_autoptr(FoldedReader) reader = folded_reader_new(profile);
    const json_t *rows = json_object_get(window, "stacks");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        g_autofree char *stack = g_strdup(json_string_value(json_object_get(row, "stack")));
        double count = json_number_value(json_object_get(row, "count"));
        if (!stack || !(count > 0 && count <= PROFILE_MAX_COUNT)) {
            g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL,
                        "a window's entry %zu has no stack or count", i + 1);
            profile_free(profile);
            return NULL;
        }
        struct profile_task task = {.pid = json_integer_value(json_object_get(row, "pid"))};
        for (enum profile_label label = 0; label < LABEL_COUNT; label++)
            task.labels[label] = profile_add_string(
                profile, json_string_value(json_object_get(row, profile_label_name(label))));
        folded_reader_add(reader, stack, &task, count);
    }
    return profile;
}

static bool add_json(const json_t *json, struct gathering *gathering, GError **error)
{
    static const char *const without_stacks[] = {"attached", "progress", "missed", "done", NULL};
    if (g_strv_contains(without_stacks, protocol_type(json)))
        return true;
    struct profile *profile = json_is_array(json_object_get(json, "stacks"))
                                  ? read_folded_window(json, error)
                                  : profile_from_json(json, error);
    return profile && gathering_add(gathering, profile, error);
}

static bool read_json(struct file *file, const char *start, struct gathering *gathering,
                      GError **error)
{
    size_t at = start - file->text->str;
    file->is_json = true;
    while (!file->ended)
        if (file->text->len > MAX_JSON_BYTES ? !fail(error, EFBIG)
                                             : !read_more(file, BLOCK_SIZE, error))
            return false;

    const char *text = file->text->str;
    for (; at < file->text->len; at += strspn(text + at, JSON_SPACE)) {
        json_error_t syntax;
        json_auto_t *json =
            json_loadb(text + at, file->text->len - at, JSON_DISABLE_EOF_CHECK, &syntax);
        if (!json) {
            for (size_t i = 0; i < at; i++)
                syntax.line += text[i] == '\n';
            g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL, "line %d: %s", syntax.line,
                        syntax.text);
            return false;
        }
        if (!add_json(json, gathering, error))
            return false;
        at += syntax.position;
    }
    return true;
}

static bool read_perf_data(struct file *file, struct gathering *gathering, GError **error)
{
    g_autoptr(Link) link =
        replay_open(file->fd, file->options->sysroot, file->options->debug_dir, error);
    struct profile *profile = link ? replay_receive(link, error) : NULL;
    return profile && gathering_add(gathering, profile, error);
}

static bool read_contents(struct file *file, struct gathering *gathering, GError **error)
{
    if (!read_more(file, REPLAY_MAGIC_SIZE, error))
        return false;
    if (strcmp(file->text->str, REPLAY_MAGIC) == 0)
        return read_perf_data(file, gathering, error);
    if (!read_more(file, BLOCK_SIZE, error))
        return false;
    if (file->text->len == 0)
        cli_note("%s is empty", file->name);
    const char *start = file->text->str;
    if (g_str_has_prefix(start, "\x1f\x8b")) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL,
                    "compressed with gzip; pipe it through zcat (pprof files cannot be read back)");
        return false;
    }
    if (g_str_has_prefix(start, BYTE_ORDER_MARK))
        start += strlen(BYTE_ORDER_MARK);
    start += strspn(start, JSON_SPACE);
    /* A folded stack may start with "{main}". */
    if (start[0] == '{' && strchr("\"}", start[1 + strspn(start + 1, JSON_SPACE)]))
        return read_json(file, start, gathering, error);
    return read_folded(file, gathering, error);
}

static bool read_path(const char *path, const struct cli_options *options,
                      struct gathering *gathering, bool *has_json, GError **error)
{
    bool is_stdin = strcmp(path, "-") == 0;
    g_autoptr(GString) text = g_string_new(NULL);
    struct file file = {.name = is_stdin ? "standard input" : path,
                        .fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC),
                        .options = options,
                        .text = text};
    bool read = file.fd < 0 ? fail(error, errno) : read_contents(&file, gathering, error);
    if (file.fd >= 0)
        close(file.fd);
    if (!read)
        g_prefix_error(error, "%s: ", file.name);
    *has_json |= file.is_json;
    return read;
}

struct profile *input_read(char *const *paths, const struct cli_options *options, GError **error)
{
    g_auto(Gathering) gathering;
    gathering_init(&gathering, &options->filter);
    bool has_json = false;
    for (char *const *path = paths; *path; path++)
        if (!read_path(*path, options, &gathering, &has_json, error))
            return NULL;
    g_autoptr(Profile) profile = gathering_finish(&gathering, error);
    /* A perf.data file was named with these directories to begin with. */
    if (profile && has_json && (options->sysroot || options->debug_dir))
        return renaming_apply(profile, options->sysroot, options->debug_dir, error);
    return g_steal_pointer(&profile);
}
