/*
 * Protobuf messages merge when they are joined, so each sample, location and so on is packed as a
 * Profile of its own, from the stack, and nothing has to be held until the end.
 */
#include "profctl/formats/pprof.h"

#include <math.h>
#include <zlib.h>

#include "profctl/describe.h"
#include "profctl/formats/formats.h"
#include "profctl/formats/pprof.pb-c.h"
#include "proto/intern.h"
#include "proto/text.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

/* A frame together with those that it is inlined in. */
struct location {
    uint32_t outer; /* a location, or 0 */
    uint32_t frame; /* 0 for a root that is only a name */
    uint32_t name;
};

struct placed_node {
    uint32_t location;
    uint32_t caller; /* the nearest node above that is outside the location */
};

struct function {
    uint32_t name, file;
};

struct encoder {
    const struct profile *profile;
    struct profile_summary summary;
    enum pprof_style style;
    GByteArray *bytes;
    struct profile *strings;
    uint32_t *string_ids; /* by the profile's */
    struct intern locations, functions;
    struct placed_node *nodes;
    GArray *used; /* by location: whether it has been written */
};

static void emit(struct encoder *encoder, const Pprof__Profile *part)
{
    guint at = encoder->bytes->len;
    g_byte_array_set_size(encoder->bytes, at + pprof__profile__get_packed_size(part));
    pprof__profile__pack(part, encoder->bytes->data + at);
}

#define EMIT_ONE(encoder, field, message)                                                          \
    do {                                                                                           \
        Pprof__Profile part = PPROF__PROFILE__INIT;                                                \
        __typeof__(message) pointer = (message);                                                   \
        part.n_##field = 1;                                                                        \
        part.field = &pointer;                                                                     \
        emit(encoder, &part);                                                                      \
    } while (0)

/* pprof prints names on terminals as they are. */
static uint32_t add_text(struct encoder *encoder, const char *text)
{
    g_autofree char *printable = text_printable(text);
    return profile_add_string(encoder->strings, printable);
}

static uint32_t add_string(struct encoder *encoder, uint32_t id)
{
    if (id && !encoder->string_ids[id])
        encoder->string_ids[id] = add_text(encoder, profile_get_string(encoder->profile, id));
    return encoder->string_ids[id];
}

static uint32_t add_function(struct encoder *encoder, uint32_t name, uint32_t file)
{
    uint32_t next = encoder->functions.count;
    Pprof__Function function = PPROF__FUNCTION__INIT;
    function.name = name = name ? name : add_text(encoder, "[unknown]");
    function.file = file;
    function.id = intern_add(&encoder->functions, &(struct function){name, file});
    if (function.id == next)
        EMIT_ONE(encoder, functions, &function);
    return function.id;
}

static void emit_location(struct encoder *encoder, uint32_t id)
{
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    Pprof__Location location = PPROF__LOCATION__INIT;
    location.id = id;
    while (id) {
        const struct location *link = intern_get(&encoder->locations, id);
        const struct profile_frame *frame = profile_get_frame(encoder->profile, link->frame);
        Pprof__Line line = PPROF__LINE__INIT;
        line.function =
            add_function(encoder, link->name ? link->name : add_string(encoder, frame->name),
                         add_string(encoder, frame->file));
        line.line = frame->line;
        g_ptr_array_add(lines, g_memdup2(&line, sizeof line));
        location.mapping = frame->object;
        location.address = frame->address;
        id = link->outer;
    }
    location.n_lines = lines->len;
    location.lines = (Pprof__Line **)lines->pdata;
    EMIT_ONE(encoder, locations, &location);
}

static void push_location(struct encoder *encoder, GArray *stack, uint64_t id)
{
    if (id >= encoder->used->len)
        g_array_set_size(encoder->used, encoder->locations.count);
    if (!g_array_index(encoder->used, bool, id))
        emit_location(encoder, id);
    g_array_index(encoder->used, bool, id) = true;
    g_array_append_val(stack, id);
}

static void push_name(struct encoder *encoder, GArray *stack, const char *name)
{
    struct location location = {.name = add_text(encoder, *name ? name : "[unknown]")};
    push_location(encoder, stack, intern_add(&encoder->locations, &location));
}

static void place_nodes(struct encoder *encoder)
{
    for (uint32_t id = 1, end = profile_sizes(encoder->profile).nodes; id < end; id++) {
        const struct profile_node *node = profile_get_node(encoder->profile, id);
        bool inlined = profile_get_frame(encoder->profile, node->frame)->kind == FRAME_INLINED;
        struct placed_node outer =
            inlined ? encoder->nodes[node->caller] : (struct placed_node){0, node->caller};
        struct location location = {.outer = outer.location, .frame = node->frame};
        encoder->nodes[id] =
            (struct placed_node){intern_add(&encoder->locations, &location), outer.caller};
    }
}

static void collect_locations(struct encoder *encoder, const struct profile_stack *stack,
                              GArray *locations)
{
    const struct profile *profile = encoder->profile;
    g_array_set_size(locations, 0);
    for (uint32_t id = stack->node; id; id = encoder->nodes[id].caller)
        push_location(encoder, locations, encoder->nodes[id].location);
    if (stack->incomplete) {
        g_autofree char *mark =
            g_strconcat("[incomplete:", profile_get_string(profile, stack->incomplete), "]", NULL);
        push_name(encoder, locations, mark);
    }
    /* In folded text from other tools, the first element may well be a function. */
    if (!encoder->summary.end_ms || locations->len == 0) {
        uint32_t comm = profile_get_task(profile, stack->task)->labels[LABEL_COMM];
        push_name(encoder, locations, profile_get_string(profile, comm));
    }
}

struct labels {
    Pprof__Label values[LABEL_COUNT + 1];
    Pprof__Label *pointers[LABEL_COUNT + 1];
    size_t count;
};

static void add_label(struct encoder *encoder, struct labels *labels, const char *key,
                      uint32_t text)
{
    Pprof__Label *label = labels->pointers[labels->count] = &labels->values[labels->count];
    pprof__label__init(label);
    label->key = profile_add_string(encoder->strings, key);
    label->text = text;
    labels->count++;
}

static void collect_labels(struct encoder *encoder, const struct profile_task *task,
                           struct labels *labels)
{
    if (task->pid) {
        char pid[16];
        g_snprintf(pid, sizeof pid, "%u", task->pid);
        add_label(encoder, labels, "pid", profile_add_string(encoder->strings, pid));
    }
    for (enum profile_label label = 0; label < LABEL_COUNT; label++)
        if (task->labels[label])
            add_label(encoder, labels, profile_label_name(label),
                      add_string(encoder, task->labels[label]));
}

/* A sample's values are its count, its time, or both. */
static bool has_count(const struct encoder *encoder)
{
    return !encoder->summary.period_ns || (encoder->style == PPROF_FULL &&
                                           profile_get_info(encoder->profile)->kind == PROFILE_CPU);
}

static int64_t to_value(double value)
{
    return value < 0x1p63 ? MAX(llround(value), 1) : INT64_MAX;
}

static void emit_samples(struct encoder *encoder)
{
    g_autofree double *totals = profile_totals(encoder->profile);
    g_autoptr(GArray) locations = g_array_new(false, false, sizeof(uint64_t));
    for (uint32_t id = 0, end = profile_sizes(encoder->profile).stacks; id < end; id++) {
        if (totals[id] == 0)
            continue;
        const struct profile_stack *stack = profile_get_stack(encoder->profile, id);
        collect_locations(encoder, stack, locations);
        struct labels labels = {.count = 0};
        if (encoder->style == PPROF_FULL)
            collect_labels(encoder, profile_get_task(encoder->profile, stack->task), &labels);

        int64_t values[2];
        Pprof__Sample sample = PPROF__SAMPLE__INIT;
        if (has_count(encoder))
            values[sample.n_values++] = to_value(totals[id]);
        if (encoder->summary.period_ns)
            values[sample.n_values++] = to_value(totals[id] * (double)encoder->summary.period_ns);
        sample.values = values;
        sample.n_locations = locations->len;
        sample.locations = &g_array_index(locations, uint64_t, 0);
        sample.n_labels = labels.count;
        sample.labels = labels.pointers;
        EMIT_ONE(encoder, samples, &sample);
    }
}

/* Addresses are relative to their file, so every mapping starts at 0. */
static void emit_mappings(struct encoder *encoder)
{
    struct profile_sizes sizes = profile_sizes(encoder->profile);
    g_autofree Pprof__Mapping *mappings = g_new(Pprof__Mapping, sizes.objects);
    for (uint32_t id = 0; id < sizes.objects; id++)
        pprof__mapping__init(&mappings[id]);
    for (uint32_t id = 1; id < sizes.frames; id++) {
        const struct profile_frame *frame = profile_get_frame(encoder->profile, id);
        Pprof__Mapping *mapping = &mappings[frame->object];
        mapping->limit = MAX(mapping->limit, frame->address + 1);
        mapping->has_files |= frame->file != 0;
        mapping->has_lines |= frame->line != 0;
    }
    for (uint32_t id = 1; id < sizes.objects; id++) {
        const struct profile_object *object = profile_get_object(encoder->profile, id);
        mappings[id].id = id;
        mappings[id].path = add_string(encoder, object->path);
        mappings[id].build_id = add_string(encoder, object->build_id);
        mappings[id].has_functions = true;
        mappings[id].has_inlining = mappings[id].has_files;
        EMIT_ONE(encoder, mappings, &mappings[id]);
    }
}

static Pprof__ValueType value_type(struct encoder *encoder, const char *name, const char *unit)
{
    Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;
    type.type = add_text(encoder, name);
    type.unit = add_text(encoder, unit);
    return type;
}

static void emit_header(struct encoder *encoder)
{
    const struct profile_summary *summary = &encoder->summary;
    const struct profile_info *info = profile_get_info(encoder->profile);
    g_autofree char *kind = g_strdelimit(g_strdup(profile_kind_name(info->kind)), "-", '_');
    const char *counted =
        info->counts_events ? profile_get_string(encoder->profile, info->event) : "samples";
    Pprof__ValueType type = value_type(encoder, counted, "count");
    if (has_count(encoder))
        EMIT_ONE(encoder, sample_types, &type);
    if (summary->period_ns) {
        type = value_type(encoder, kind, "nanoseconds");
        EMIT_ONE(encoder, sample_types, &type);
    }

    Pprof__Profile header = PPROF__PROFILE__INIT;
    header.time_ns = (int64_t)((uint64_t)summary->start_ms * 1000000);
    header.duration_ns = (int64_t)((uint64_t)summary->covered_ms * 1000000);
    header.period_type = &type;
    header.period = (int64_t)MAX(summary->period_ns, 1);
    int64_t comments[2];
    if (encoder->style == PPROF_FULL && summary->end_ms) {
        g_autofree char *title = describe_title(encoder->profile, NULL);
        g_autofree char *quality = describe_quality(encoder->profile, summary);
        comments[header.n_comments++] = add_text(encoder, title);
        comments[header.n_comments++] = add_text(encoder, quality);
        header.comments = comments;
    }
    emit(encoder, &header);
}

GBytes *pprof_encode(const struct profile *profile, enum pprof_style style)
{
    struct profile_sizes sizes = profile_sizes(profile);
    g_autoptr(Profile) strings = profile_new();
    g_autofree uint32_t *string_ids = g_new0(uint32_t, sizes.strings);
    g_autofree struct placed_node *nodes = g_new0(struct placed_node, sizes.nodes);
    g_autoptr(GArray) used = g_array_new(false, true, sizeof(bool));
    struct encoder encoder = {.profile = profile,
                              .summary = profile_summarize(profile),
                              .style = style,
                              .bytes = g_byte_array_new(),
                              .strings = strings,
                              .string_ids = string_ids,
                              .nodes = nodes,
                              .used = used};
    intern_init(&encoder.locations, sizeof(struct location));
    intern_init(&encoder.functions, sizeof(struct function));

    emit_header(&encoder);
    emit_mappings(&encoder);
    place_nodes(&encoder);
    emit_samples(&encoder);
    for (uint32_t id = 0; id < profile_sizes(strings).strings; id++)
        EMIT_ONE(&encoder, strings, (char *)profile_get_string(strings, id));

    intern_clear(&encoder.locations);
    intern_clear(&encoder.functions);
    return g_byte_array_free_to_bytes(encoder.bytes);
}

GBytes *pprof_compress(GBytes *encoded)
{
    z_stream stream = {0};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("out of memory");
    stream.next_in = (Bytef *)g_bytes_get_data(encoded, NULL);
    stream.avail_in = g_bytes_get_size(encoded);
    stream.avail_out = deflateBound(&stream, stream.avail_in);
    Bytef *compressed = stream.next_out = g_malloc(stream.avail_out);
    deflate(&stream, Z_FINISH);
    deflateEnd(&stream);
    return g_bytes_new_take(g_realloc(compressed, stream.total_out), stream.total_out);
}

void pprof_write(FILE *stream, const struct profile *profile,
                 const struct render_options *options G_GNUC_UNUSED)
{
    g_autoptr(GBytes) encoded = pprof_encode(profile, PPROF_FULL);
    g_autoptr(GBytes) compressed = pprof_compress(encoded);
    fwrite(g_bytes_get_data(compressed, NULL), 1, g_bytes_get_size(compressed), stream);
}
