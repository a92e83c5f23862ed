#include "profctl/formats/formats.h"

#include <string.h>

#include "profctl/cli.h"
#include "proto/profile_json.h"

static void saved_write(FILE *stream, const struct profile *profile,
                        const struct render_options *options G_GNUC_UNUSED)
{
    json_auto_t *json = profile_to_json(profile);
    json_dumpf(json, stream, JSON_COMPACT);
    fputc('\n', stream);
}

#define EXTENSIONS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct format formats[] = {
    {"folded", EXTENSIONS(".folded", ".collapsed", ".txt"), folded_write,
     .write_diff = folded_write_diff},
    {"html", EXTENSIONS(".html", ".htm"), html_write, html_write_diff, .keeps_windows = true},
    {"json", EXTENSIONS(".json"), saved_write, .keeps_windows = true},
    {"pprof", EXTENSIONS(".pb.gz", ".pprof"), pprof_write, .binary = true},
    {"svg", EXTENSIONS(".svg"), svg_write, .write_diff = svg_write_diff},
    {"text", EXTENSIONS(NULL), summary_write, .write_diff = summary_write_diff},
};

const struct format *format_by_name(const char *name, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        if (g_ascii_strcasecmp(name, formats[i].name) == 0)
            return &formats[i];
    g_set_error(error, CLI_ERROR, EXIT_USAGE,
                "'%s' is not a format; use html, svg, folded, json, pprof or text", name);
    return NULL;
}

const struct format *format_for_path(const char *path, GError **error)
{
    const char *slash = strrchr(path, '/');
    g_autofree char *name = g_ascii_strdown(slash ? slash + 1 : path, -1);
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        for (const char *const *extension = formats[i].extensions; *extension; extension++)
            if (g_str_has_suffix(name, *extension))
                return &formats[i];

    bool special =
        g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_REGULAR);
    if (special || !strchr(name, '.'))
        return format_by_name("folded", error);
    g_set_error(error, CLI_ERROR, EXIT_USAGE,
                "cannot tell the format of %s: end it in .html, .svg, .folded, .json or .pb.gz, "
                "or give --format",
                path);
    return NULL;
}
