/* One self-contained page: the files of profctl/page/, and the data that its model.js describes. */
#include "profctl/formats/formats.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "profctl/comparison.h"
#include "profctl/describe.h"
#include "proto/intern.h"
#include "proto/text.h"

static const unsigned char style[] = {
#include "profctl/page/style.bytes"
    0};
static const unsigned char body[] = {
#include "profctl/page/body.bytes"
    0};
static const unsigned char script[] = {
#include "profctl/page/script.bytes"
    0};

/* A frame of the tree, and where its code is. */
struct site {
    uint32_t frame, source, object;
};

struct page {
    const struct calltree *tree;
    json_t *json;     /* the short tables */
    GString *numbers; /* the long ones, as members of the same object */
    struct profile *places;
    struct intern sites;
    uint32_t *position; /* by node: its place in depth-first order */
};

static void append_pair(GString *text, uint32_t id, double value)
{
    if (text->str[text->len - 1] != '[')
        g_string_append_c(text, ',');
    text_append_integer(text, id);
    g_string_append_c(text, ',');
    text_append_count(text, value);
}

static json_t *printable_json(const char *text)
{
    g_autofree char *printable = text_printable(text);
    return json_string(printable);
}

static uint32_t add_site(struct page *page, uint32_t frame, uint32_t origin)
{
    const struct profile *profile = page->tree->sides[ONLY].profile;
    const struct profile_frame *code = profile_get_frame(profile, origin);
    const char *file = profile_get_string(profile, code->file);
    g_autofree char *source =
        *file && code->line ? g_strdup_printf("%s:%u", file, code->line) : g_strdup(file);
    const char *object =
        profile_get_string(profile, profile_get_object(profile, code->object)->path);
    struct site site = {frame, profile_add_string(page->places, source),
                        profile_add_string(page->places, object)};
    return intern_add(&page->sites, &site);
}

static void add_nodes(struct page *page)
{
    const struct calltree *tree = page->tree;
    /* A site depends on the node's origin alone or, without one, on its frame. */
    g_autofree uint32_t *by_origin =
        g_new0(uint32_t, profile_sizes(tree->sides[ONLY].profile).frames);
    g_autofree uint32_t *by_frame = g_new0(uint32_t, profile_sizes(tree->names).frames);
    g_string_append(page->numbers, "\"nodes\":[0,0");
    struct calltree_walk walk = {0};
    for (uint32_t position = 1, depth = 0; calltree_step(tree, &walk, true); position++) {
        uint32_t frame = profile_get_node(tree->names, walk.node)->frame;
        uint32_t origin =
            tree->side_count == 1 ? folder_origin(tree->sides[ONLY].folder, walk.node) : 0;
        uint32_t *site = origin ? &by_origin[origin] : &by_frame[frame];
        if (!*site)
            *site = add_site(page, frame, origin);
        append_pair(page->numbers, *site, depth + 1 - walk.depth);
        page->position[walk.node] = position;
        depth = walk.depth;
    }
    g_string_append(page->numbers, "],\"sites\":[0,0,0");
    for (uint32_t id = 1; id < page->sites.count; id++) {
        const struct site *site = intern_get(&page->sites, id);
        g_string_append_printf(page->numbers, ",%u,%u,%u", site->frame, site->source, site->object);
    }
    g_string_append(page->numbers, "],");
}

static void add_names(struct page *page)
{
    const struct profile *tree = page->tree->names;
    json_t *names = json_pack("[s]", "all"), *kinds = json_pack("[i]", FRAME_PROCESS);
    for (uint32_t id = 1, end = profile_sizes(tree).frames; id < end; id++) {
        const struct profile_frame *frame = profile_get_frame(tree, id);
        json_array_append_new(names, json_string_nocheck(profile_get_string(tree, frame->name)));
        json_array_append_new(kinds, json_integer(frame->kind));
    }
    json_t *places = json_array();
    for (uint32_t id = 0, end = profile_sizes(page->places).strings; id < end; id++)
        json_array_append_new(places, printable_json(profile_get_string(page->places, id)));
    json_object_update_new(
        page->json, json_pack("{s:o, s:o, s:o}", "names", names, "kinds", kinds, "places", places));
}

static json_t *task_to_json(const struct profile *profile, uint32_t id)
{
    const struct profile_task *task = profile_get_task(profile, id);
    json_t *json = json_object();
    if (task->pid)
        json_object_set_new(json, "pid", json_sprintf("%u", task->pid));
    for (enum profile_label label = 0; label < LABEL_COUNT; label++)
        if (task->labels[label])
            json_object_set_new(json, profile_label_name(label),
                                printable_json(profile_get_string(profile, task->labels[label])));
    return json;
}

static void append_windows(GString *text, const struct profile *profile, unsigned side,
                           const uint32_t *stack_ids)
{
    uint64_t period_ns = profile_summarize(profile).period_ns;
    for (uint32_t index = 0; index < profile_sizes(profile).windows; index++) {
        const struct profile_window *window = profile_get_window(profile, index);
        g_string_append_printf(text,
                               "%s{\"start\":%" PRId64 ",\"end\":%" PRId64 ",\"lost\":%" PRIu64
                               ",\"side\":%u,\"counts\":[",
                               text->str[text->len - 1] == '[' ? "" : ",", window->start_ms,
                               window->end_ms, window->lost, side);
        size_t count;
        const struct profile_entry *entries = profile_get_entries(profile, index, &count);
        for (size_t i = 0; i < count; i++)
            append_pair(text, stack_ids[entries[i].stack],
                        entries[i].count * profile_window_weight(window, period_ns));
        g_string_append(text, "]}");
    }
}

static void add_counts(struct page *page)
{
    struct stack {
        uint32_t leaf, task;
    };
    struct intern stacks;
    intern_init(&stacks, sizeof(struct stack));
    json_t *tasks = json_array();
    json_object_set_new(page->json, "tasks", tasks);

    g_string_append(page->numbers, "\"windows\":[");
    for (unsigned side = 0; side < page->tree->side_count; side++) {
        const struct profile *profile = page->tree->sides[side].profile;
        struct profile_sizes sizes = profile_sizes(profile);
        g_autofree uint32_t *stack_ids = g_new(uint32_t, sizes.stacks);
        for (uint32_t id = 0; id < sizes.stacks; id++) {
            struct stack stack = {page->position[page->tree->sides[side].leaves[id]],
                                  json_array_size(tasks) + profile_get_stack(profile, id)->task};
            stack_ids[id] = intern_add(&stacks, &stack);
        }
        for (uint32_t id = 0; id < sizes.tasks; id++)
            json_array_append_new(tasks, task_to_json(profile, id));
        append_windows(page->numbers, profile, side, stack_ids);
    }
    g_string_append(page->numbers, "],\"stacks\":[");
    for (uint32_t id = 0; id < stacks.count; id++) {
        const struct stack *stack = intern_get(&stacks, id);
        append_pair(page->numbers, stack->leaf, stack->task);
    }
    g_string_append(page->numbers, "],");
    intern_clear(&stacks);
}

/* Without a '<', nothing can end the script element that holds the JSON. */
static void write_escaped(FILE *stream, const char *json)
{
    for (const char *end; *json; json = end + (*end != '\0')) {
        end = strchrnul(json, '<');
        fwrite(json, 1, end - json, stream);
        if (*end)
            fputs("\\u003c", stream);
    }
}

/* The browser then runs the page's own script and no other. */
static char *hash_script(void)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, script, sizeof script - 1);
    guint8 digest[32];
    gsize size = sizeof digest;
    g_checksum_get_digest(checksum, digest, &size);
    return g_base64_encode(digest, size);
}

static void write_page(FILE *stream, const struct calltree *tree, json_t *json)
{
    g_autoptr(GString) numbers = g_string_new("{");
    g_autoptr(Profile) places = profile_new();
    g_autofree uint32_t *position = g_new0(uint32_t, tree->size);
    struct page page = {
        .tree = tree, .json = json, .numbers = numbers, .places = places, .position = position};
    intern_init(&page.sites, sizeof(struct site));
    add_nodes(&page);
    add_names(&page);
    add_counts(&page);
    intern_clear(&page.sites);

    g_autofree char *hash = hash_script();
    g_autofree char *members = json_dumps(json, JSON_COMPACT | JSON_EMBED);
    fprintf(stream,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
            "style-src 'unsafe-inline'; script-src 'sha256-%s'\">\n"
            "<title>Flame graph</title>\n<style>\n%s</style>\n%s"
            "<script type=\"application/json\" id=\"profile\">",
            hash, style, body);
    fwrite(numbers->str, 1, numbers->len, stream);
    write_escaped(stream, members);
    fprintf(stream, "}</script>\n<script>%s</script>\n</body>\n</html>\n", script);
}

void html_write(FILE *stream, const struct profile *profile, const struct render_options *options)
{
    struct profile_summary summary = profile_summarize(profile);
    g_autofree char *title = describe_title(profile, options->title);
    g_autofree char *sampling = describe_sampling(profile, &summary);
    g_autofree char *quality = describe_quality(profile, &summary);
    json_auto_t *json = json_pack("{s:s, s:[s, s], s:s, s:f}", "title", title, "facts", sampling,
                                  quality, "unit", profile_count_unit(profile_get_info(profile)),
                                  "period", (double)summary.period_ns);
    g_autoptr(Calltree) tree =
        calltree_new(profile, NULL, &(struct fold_options){.threads = options->threads});
    write_page(stream, tree, json);
}

void html_write_diff(FILE *stream, const struct comparison *comparison,
                     const struct render_options *options)
{
    const struct profile_info *info = profile_get_info(comparison->tree->sides[BEFORE].profile);
    g_autofree char *before = comparison_describe_side(comparison, BEFORE);
    g_autofree char *after = comparison_describe_side(comparison, AFTER);
    g_autofree char *totals = comparison_describe(comparison);
    json_t *scales = json_pack("{s:s, s:[f, f], s:[f, f], s:f}", "unit",
                               comparison_unit_name(comparison), "scale", comparison->scale[BEFORE],
                               comparison->scale[AFTER], "quantum", comparison->quantum[BEFORE],
                               comparison->quantum[AFTER], "threshold", comparison->threshold);
    json_auto_t *json = json_pack("{s:o, s:[s, s, s], s:s, s:i, s:o*}", "title",
                                  printable_json(options->title ? options->title : "Difference"),
                                  "facts", before, after, totals, "unit", profile_count_unit(info),
                                  "period", 0, "comparison", scales);
    write_page(stream, comparison->tree, json);
}
