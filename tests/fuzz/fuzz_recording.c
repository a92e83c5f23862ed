/* A perf.data file, through the process table, the unwinder and naming, to a window's JSON. */
#include "daemon/replay/replay.h"
#include "proto/profile_json.h"
#include "tests/fuzz/fuzz.h"

size_t fuzz_yield;

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static char sysroot[] = "/";
    static const struct config config = {.sysroot = sysroot};
    static struct pipeline *pipeline;
    if (!pipeline)
        pipeline = pipeline_new(&config);

    int fd = fuzz_file(bytes, size);
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GError) error = NULL;
    g_autoptr(Profile) profile = replay_run(pipeline, &config, fd, notes, &error);
    g_assert(!profile != !error);
    if (profile) {
        json_auto_t *window = profile_window_to_json(profile, 0, NULL, WINDOW_DETAIL);
        g_autoptr(Profile) received = profile_from_json(window, &error);
        g_assert_no_error(error);
        fuzz_yield += json_number_value(json_object_get(window, "samples")) > 0;
    }
    dso_cache_sweep(pipeline->cache);
    close(fd);
    return 0;
}
