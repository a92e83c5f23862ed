/*
 * Usage: fill_history DIRECTORY HOURS CPUS
 *
 * Writes the history of a made-up host whose CPUs were all busy until now: 40 units of 8 processes,
 * and 100,000 stacks of 20 to 60 frames, drawn by Zipf's law.
 */
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/service/history_writer.h"
#include "proto/profile_merge.h"

#define UNITS 40
#define PROCESSES 8
#define STACKS 100000
#define FUNCTIONS 1000 /* in each unit */
#define WINDOW_MS 10000
#define FREQUENCY 99

static uint32_t add_call(struct profile *pool, uint32_t caller, unsigned unit, GRand *random)
{
    g_autofree char *path = g_strdup_printf("/usr/bin/app%u", unit);
    g_autofree char *name = g_strdup_printf("app%u::RequestHandler::process_stage_%d", unit,
                                            g_rand_int_range(random, 0, FUNCTIONS));
    struct profile_frame frame = {
        .object = profile_add_object(
            pool, &(struct profile_object){.path = profile_add_string(pool, path)}),
        .name = profile_add_string(pool, name)};
    return profile_add_node(pool, caller, profile_add_frame(pool, &frame));
}

static uint32_t add_task(struct profile *pool, unsigned unit, unsigned process)
{
    g_autofree char *comm = g_strdup_printf("app%u", unit);
    g_autofree char *name = g_strdup_printf("app%u.service", unit);
    g_autofree char *cgroup = g_strconcat("/system.slice/", name, NULL);
    struct profile_task task = {.pid = 1000 + unit * PROCESSES + process};
    task.labels[LABEL_COMM] = profile_add_string(pool, comm);
    task.labels[LABEL_UNIT] = profile_add_string(pool, name);
    task.labels[LABEL_CGROUP] = profile_add_string(pool, cgroup);
    return profile_add_task(pool, &task);
}

/* Each stack leaves an earlier one of its unit up to 6 frames from the leaf. */
static struct profile *make_pool(GRand *random)
{
    struct profile *pool = profile_new();
    g_autofree int *depths = g_new0(int, STACKS + 1);
    for (unsigned i = 0; i < STACKS; i++) {
        unsigned unit = i % UNITS;
        uint32_t node = 0;
        int depth = 0, calls = 30;
        if (i >= UNITS) {
            unsigned earlier = g_rand_int_range(random, 0, (int)(i / UNITS)) * UNITS + unit;
            node = profile_get_stack(pool, earlier + 1)->node;
            depth = depths[earlier];
            for (int up = g_rand_int_range(random, 0, 7); up > 0 && depth > 20; up--, depth--)
                node = profile_get_node(pool, node)->caller;
            calls = MIN(g_rand_int_range(random, 1, 7), 60 - depth);
        }
        for (depths[i] = depth + calls; calls > 0; calls--)
            node = add_call(pool, node, unit, random);
        while (
            profile_add_stack(pool, &(struct profile_stack){
                                        node, add_task(pool, unit, i / UNITS % PROCESSES), 0}) <= i)
            node = add_call(pool, node, unit, random);
    }
    return pool;
}

static struct profile *make_window(const struct profile *pool, const struct profile_window *fields,
                                   int samples, GRand *random)
{
    struct profile *window = profile_new();
    g_autoptr(ProfileCopier) copier = profile_copier_new(window, pool);
    g_autofree uint32_t *copies = g_new0(uint32_t, STACKS + 1);
    profile_add_window(window, fields);
    for (int i = 0; i < samples; i++) {
        uint32_t stack = (uint32_t)exp(g_rand_double(random) * log(STACKS));
        if (!copies[stack])
            copies[stack] = profile_copy_stack(copier, stack);
        profile_count(window, copies[stack], 1);
    }
    return window;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return EXIT_FAILURE;
    int windows = (int)(g_ascii_strtod(argv[2], NULL) * 3600e3 / WINDOW_MS);
    int cpus = (int)g_ascii_strtoll(argv[3], NULL, 10);
    g_autoptr(GError) error = NULL;
    struct history_db *db = history_db_open(open(argv[1], O_RDONLY), argv[1], &error);
    if (!db)
        g_error("%s", error->message);
    history_db_run(db, "PRAGMA synchronous = OFF");

    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(Profile) pool = make_pool(random);
    struct history_writer *writer = history_writer_new(db);
    struct history_limits limits = {7 * INT64_C(86400000), 512 << 20,
                                    history_dictionary_bytes(cpus)};
    int64_t start_ms = g_get_real_time() / 1000 - (int64_t)windows * WINDOW_MS;
    for (int i = 0; i < windows; i++, start_ms += WINDOW_MS) {
        struct profile_window fields = {.seq = i + 1,
                                        .start_ms = start_ms,
                                        .end_ms = start_ms + WINDOW_MS,
                                        .period_ns = 1000000000 / FREQUENCY};
        g_autoptr(Profile) window =
            make_window(pool, &fields, cpus * FREQUENCY * WINDOW_MS / 1000, random);
        if (!history_writer_append(writer, window, &limits, &error))
            g_error("%s", error->message);
    }
    history_writer_free(writer);
    history_db_close(db);
    return EXIT_SUCCESS;
}
