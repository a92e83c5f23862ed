#include "profctl/service/push_series.h"

#include <stdlib.h>

#include "profctl/formats/pprof.h"
#include "profctl/service/push_labels.h"
#include "proto/profile_merge.h"

/* Pyroscope's defaults. It counts uncompressed bytes, and takes 2 MiB in a burst. */
#define MAX_REQUEST_BYTES (1 << 20)
#define MAX_SAMPLES 16000
#define MAX_FRAMES 1000
/* A stack's own frames, beside those for the process, the cut, and an incomplete stack's mark. */
#define KEPT_FRAMES (MAX_FRAMES - 3)

struct series {
    json_t *labels;
    GArray *entries; /* struct profile_entry */
    unsigned parts;
};

struct batch {
    const struct profile *window;
    GPtrArray *requests;
    json_t *series; /* of the open request */
    size_t bytes;
};

static void series_free(void *data)
{
    struct series *series = data;
    json_decref(series->labels);
    g_array_unref(series->entries);
    g_free(series);
}

/* Takes `labels`. */
static struct series *find_series(GPtrArray *all, json_t *labels)
{
    for (guint i = 0; i < all->len; i++) {
        struct series *series = all->pdata[i];
        if (json_equal(series->labels, labels)) {
            json_decref(labels);
            return series;
        }
    }
    struct series *series = g_new0(struct series, 1);
    series->labels = labels;
    series->entries = g_array_new(false, false, sizeof(struct profile_entry));
    g_ptr_array_add(all, series);
    return series;
}

static uint32_t add_named_node(struct profile *part, uint32_t caller, const char *name)
{
    struct profile_frame frame = {.name = profile_add_string(part, name)};
    return profile_add_node(part, caller, profile_add_frame(part, &frame));
}

/*
 * The process's name is the root frame, since as a label it would multiply the series. A stack that
 * is too deep loses its middle, where the server would cut off its leaf.
 */
static uint32_t copy_stack(struct profile *part, struct profile_copier *copier,
                           const struct profile *window, uint32_t id)
{
    const struct profile_stack *stack = profile_get_stack(window, id);
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t node = stack->node; node; node = profile_get_node(window, node)->caller)
        g_array_append_vals(frames, &profile_get_node(window, node)->frame, 1);

    uint32_t comm = profile_get_task(window, stack->task)->labels[LABEL_COMM];
    uint32_t node = add_named_node(part, 0, comm ? profile_get_string(window, comm) : "[unknown]");
    for (guint i = frames->len; i-- > 0;) {
        if (frames->len > KEPT_FRAMES && frames->len - i > KEPT_FRAMES / 2 &&
            i >= KEPT_FRAMES / 2) {
            node = add_named_node(part, node, "[frames left out]");
            i = KEPT_FRAMES / 2;
            continue;
        }
        node = profile_add_node(part, node,
                                profile_copy_frame(copier, g_array_index(frames, uint32_t, i)));
    }
    return profile_add_stack(
        part, &(struct profile_stack){node, 0, profile_copy_string(copier, stack->incomplete)});
}

/* Parts are a millisecond apart: to the server, two profiles of one series and time are copies. */
static GBytes *encode_part(const struct profile *window, unsigned number,
                           const struct profile_entry *entries, size_t count)
{
    g_autoptr(Profile) part = profile_new();
    g_autoptr(ProfileCopier) copier = profile_copier_new(part, window);
    profile_info(part)->kind = profile_get_info(window)->kind;
    profile_add_window(part, profile_get_window(window, 0));
    profile_last_window(part)->start_ms += number;
    profile_last_window(part)->end_ms += number;
    for (size_t i = 0; i < count; i++)
        profile_count(part, copy_stack(part, copier, window, entries[i].stack), entries[i].count);
    return pprof_encode(part, PPROF_BARE);
}

static void close_request(struct batch *batch)
{
    if (!batch->series)
        return;
    json_auto_t *request = json_pack("{so}", "series", g_steal_pointer(&batch->series));
    g_ptr_array_add(batch->requests, json_dumps(request, JSON_COMPACT));
    batch->bytes = 0;
}

static json_t *series_to_json(const struct series *series, GBytes *encoded)
{
    json_t *pairs = json_array();
    for (void *at = json_object_iter(series->labels); at;
         at = json_object_iter_next(series->labels, at))
        json_array_append_new(pairs, json_pack("{ss sO}", "name", json_object_iter_key(at), "value",
                                               json_object_iter_value(at)));
    g_autoptr(GBytes) packed = pprof_compress(encoded);
    g_autofree char *text =
        g_base64_encode(g_bytes_get_data(packed, NULL), g_bytes_get_size(packed));
    g_autofree char *id = g_uuid_string_random();
    return json_pack("{so s[{ss ss}]}", "labels", pairs, "samples", "rawProfile", text, "ID", id);
}

static void add_entries(struct batch *batch, struct series *series,
                        const struct profile_entry *entries, size_t count)
{
    g_autoptr(GBytes) encoded =
        count <= MAX_SAMPLES ? encode_part(batch->window, series->parts, entries, count) : NULL;
    if (!encoded || (count > 1 && g_bytes_get_size(encoded) > MAX_REQUEST_BYTES)) {
        add_entries(batch, series, entries, count / 2);
        add_entries(batch, series, entries + count / 2, count - count / 2);
        return;
    }
    if (batch->bytes + g_bytes_get_size(encoded) > MAX_REQUEST_BYTES)
        close_request(batch);
    if (!batch->series)
        batch->series = json_array();
    json_array_append_new(batch->series, series_to_json(series, encoded));
    batch->bytes += g_bytes_get_size(encoded);
    series->parts++;
}

GPtrArray *push_requests(const struct profile *window, json_t *labels)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(series_free);
    g_autofree struct series **by_task = g_new0(struct series *, profile_sizes(window).tasks);
    size_t count;
    const struct profile_entry *entries = profile_get_entries(window, 0, &count);
    for (size_t i = 0; i < count; i++) {
        uint32_t task = profile_get_stack(window, entries[i].stack)->task;
        if (!by_task[task]) {
            json_t *merged = push_labels_of_task(window, task);
            json_object_update(merged, labels);
            by_task[task] = find_series(all, merged);
        }
        g_array_append_vals(by_task[task]->entries, &entries[i], 1);
    }

    struct batch batch = {.window = window, .requests = g_ptr_array_new_with_free_func(free)};
    for (guint i = 0; i < all->len; i++) {
        struct series *series = all->pdata[i];
        add_entries(&batch, series, (const void *)series->entries->data, series->entries->len);
    }
    close_request(&batch);
    return batch.requests;
}
