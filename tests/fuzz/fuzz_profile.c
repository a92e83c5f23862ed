/* Folded text, a saved profile or captured windows, read as profctl does and written every way. */
#include <stdio.h>

#include "profctl/capture/replay.h"
#include "profctl/comparison.h"
#include "profctl/formats/formats.h"
#include "profctl/input.h"
#include "tests/fuzz/fuzz.h"

size_t fuzz_yield;

static struct profile *read_profile(const void *bytes, size_t size, GError **error)
{
    int fd = fuzz_file(bytes, size);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    struct profile *profile = input_read((char *[]){path, NULL}, &(struct cli_options){0}, error);
    close(fd);
    return profile;
}

static void write_profile(const struct profile *profile, const char *name, bool threads)
{
    const struct format *format = format_by_name(name, NULL);
    const struct render_options options = {.threads = threads};
    g_autofree char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    format->write(stream, profile, &options);
    if (format->write_diff) {
        g_autoptr(Comparison) comparison =
            comparison_new(profile, profile, (const char *[]){"before", "after"}, threads);
        format->write_diff(stream, comparison, &options);
    }
    fclose(stream);
    g_assert(format->binary || g_utf8_validate_len(text, size, NULL));

    if (g_str_equal(name, "json")) {
        g_autoptr(GError) error = NULL;
        g_autoptr(Profile) again = read_profile(text, size, &error);
        g_assert_no_error(error);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const char *const formats[] = {"folded", "html", "json", "pprof", "svg", "text"};
    /* That would start a daemon. */
    if (size >= REPLAY_MAGIC_SIZE && memcmp(bytes, REPLAY_MAGIC, REPLAY_MAGIC_SIZE) == 0)
        return 0;
    g_autoptr(GError) error = NULL;
    g_autoptr(Profile) profile = read_profile(bytes, size, &error);
    g_assert(!profile != !error);
    for (size_t i = 0; profile && i < G_N_ELEMENTS(formats); i++)
        write_profile(profile, formats[i], size % 2);
    fuzz_yield += profile != NULL;
    return 0;
}
