#include "profctl/capture/results.h"

#include <unistd.h>

#include "profctl/describe.h"

struct results {
    const struct cli_options *options;
    GPtrArray *outputs;
    GPtrArray *new_paths;
};

static bool add_output(struct results *results, const char *path, const struct invoker *invoker,
                       GError **error)
{
    struct output *output =
        output_open(path, results->options, invoker ? &invoker->user : NULL, error);
    if (output)
        g_ptr_array_add(results->outputs, output);
    return output != NULL;
}

static bool add_new_files(struct results *results, const char *name, const struct invoker *invoker,
                          GError **error)
{
    const char *extensions[] = {".html", ".json", NULL};
    if (results->options->format) {
        const struct format *format = format_by_name(results->options->format, error);
        if (!format)
            return false;
        extensions[0] = format->extensions[0] ? format->extensions[0] : ".txt";
        extensions[1] = NULL;
    }
    g_autofree char *stem = output_new_stem(name);
    for (const char *const *extension = extensions; *extension; extension++) {
        char *path = g_strconcat(stem, *extension, NULL);
        g_ptr_array_add(results->new_paths, path);
        if (!add_output(results, path, invoker, error))
            return false;
    }
    return true;
}

struct results *results_open(const struct cli_options *options, const struct invoker *invoker,
                             const char *name, bool to_stdout, GError **error)
{
    g_autoptr(Results) results = g_new(struct results, 1);
    *results =
        (struct results){options, g_ptr_array_new_with_free_func((GDestroyNotify)output_free),
                         g_ptr_array_new_with_free_func(g_free)};
    bool opened = options->output || to_stdout
                      ? add_output(results, options->output, invoker, error)
                      : add_new_files(results, name, invoker, error);
    return opened ? g_steal_pointer(&results) : NULL;
}

void results_free(struct results *results)
{
    g_ptr_array_unref(results->outputs);
    g_ptr_array_unref(results->new_paths);
    g_free(results);
}

/* A script gets one line, since folded stacks alone cannot tell what was lost or not seen. */
static void report(const struct results *results, const struct profile *profile)
{
    if (isatty(STDERR_FILENO)) {
        summary_write(stderr, profile,
                      &(struct render_options){.title = results->options->title,
                                               .color = cli_use_color(stderr)});
        return;
    }
    struct profile_summary summary = profile_summarize(profile);
    g_autofree char *count = describe_count(profile_get_info(profile), summary.samples);
    g_autofree char *quality = describe_quality(profile, &summary);
    cli_note("%s; %s", count, quality);
}

bool results_write(struct results *results, const struct profile *profile, GError **error)
{
    for (unsigned i = 0; i < results->outputs->len; i++)
        if (!output_write(results->outputs->pdata[i], profile, error))
            return false;
    report(results, profile);
    for (unsigned i = 0; i < results->new_paths->len; i++)
        cli_note("wrote %s", (const char *)results->new_paths->pdata[i]);
    return true;
}
