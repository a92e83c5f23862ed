#include "daemon/service/history_codec.h"

#include <string.h>
#include <zstd.h>

#include "unwind/cursor.h"

#define MAX_BLOB_BYTES (256 << 20)

static void put(GString *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        g_string_append_c(out, (char)(value | 0x80));
    g_string_append_c(out, (char)value);
}

static GBytes *compress(const GString *plain)
{
    size_t size = ZSTD_compressBound(plain->len);
    void *packed = g_malloc(size);
    ZSTD_CCtx *context = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    size = ZSTD_compress2(context, packed, size, plain->str, plain->len);
    ZSTD_freeCCtx(context);
    g_assert(!ZSTD_isError(size));
    return g_bytes_new_take(packed, size);
}

/* Returns the bytes that `in` reads, for the caller to free. */
static void *decompress(const void *blob, size_t size, struct cursor *in)
{
    *in = (struct cursor){.failed = true};
    unsigned long long plain_size = ZSTD_getFrameContentSize(blob, size);
    if (plain_size > MAX_BLOB_BYTES)
        return NULL;
    uint8_t *plain = g_malloc(plain_size + 1);
    if (ZSTD_decompress(plain, plain_size, blob, size) == plain_size)
        *in = cursor_over(plain, plain_size);
    return plain;
}

static inline uint32_t get_below(struct cursor *in, uint32_t limit)
{
    uint64_t value = cursor_uleb128(in);
    in->failed |= value >= limit;
    return value < limit ? (uint32_t)value : 0;
}

enum table {
    STRINGS,
    OBJECTS,
    FRAMES,
    NODES,
    TASKS,
    STACKS,
    TABLE_COUNT
};

static uint32_t table_size(const struct profile_sizes *sizes, enum table table)
{
    return (uint32_t[]){sizes->strings, sizes->objects, sizes->frames,
                        sizes->nodes,   sizes->tasks,   sizes->stacks}[table];
}

static void put_row(GString *out, const struct profile *from, enum table table, uint32_t id)
{
    if (table == STRINGS) {
        const char *text = profile_get_string(from, id);
        g_string_append_len(out, text, (gssize)strlen(text) + 1);
    } else if (table == OBJECTS) {
        put(out, profile_get_object(from, id)->path);
        put(out, profile_get_object(from, id)->build_id);
    } else if (table == FRAMES) {
        const struct profile_frame *frame = profile_get_frame(from, id);
        put(out, frame->kind);
        put(out, frame->object);
        put(out, frame->name);
        put(out, frame->file);
    } else if (table == NODES) {
        put(out, id - 1 - profile_get_node(from, id)->caller);
        put(out, profile_get_node(from, id)->frame);
    } else if (table == TASKS) {
        put(out, profile_get_task(from, id)->pid);
        for (size_t i = 0; i < LABEL_COUNT; i++)
            put(out, profile_get_task(from, id)->labels[i]);
    } else {
        const struct profile_stack *stack = profile_get_stack(from, id);
        put(out, profile_sizes(from).nodes - 1 - stack->node);
        put(out, stack->task);
        put(out, stack->incomplete);
    }
}

static uint32_t get_string(struct cursor *in, struct profile *into)
{
    const char *text = (const char *)in->next;
    const uint8_t *end = memchr(text, '\0', in->left);
    if (!end)
        return 0;
    cursor_take(in, end + 1 - in->next);
    return profile_add_string(into, text);
}

/* Returns the id that the row got. `sizes` are those of the tables before `table`. */
static uint32_t get_row(struct cursor *in, struct profile *into, const struct profile_sizes *sizes,
                        enum table table, uint32_t id)
{
    if (table == STRINGS)
        return get_string(in, into);
    if (table == OBJECTS) {
        struct profile_object object = {.path = get_below(in, sizes->strings)};
        object.build_id = get_below(in, sizes->strings);
        return profile_add_object(into, &object);
    }
    if (table == FRAMES) {
        struct profile_frame frame = {.kind = get_below(in, FRAME_STATE + 1)};
        frame.object = get_below(in, sizes->objects);
        frame.name = get_below(in, sizes->strings);
        frame.file = get_below(in, sizes->strings);
        return profile_add_frame(into, &frame);
    }
    if (table == NODES) {
        uint32_t caller = id - 1 - get_below(in, id);
        return profile_add_node(into, caller, get_below(in, sizes->frames));
    }
    if (table == TASKS) {
        struct profile_task task = {.pid = get_below(in, UINT32_MAX)};
        for (size_t i = 0; i < LABEL_COUNT; i++)
            task.labels[i] = get_below(in, sizes->strings);
        return profile_add_task(into, &task);
    }
    struct profile_stack stack = {.node = sizes->nodes - 1 - get_below(in, sizes->nodes)};
    stack.task = get_below(in, sizes->tasks);
    stack.incomplete = get_below(in, sizes->strings);
    return in->failed ? 0 : profile_add_stack(into, &stack);
}

GBytes *additions_encode(const struct profile *dictionary, const struct profile_sizes *before)
{
    struct profile_sizes after = profile_sizes(dictionary);
    if (memcmp(before, &after, sizeof after) == 0)
        return NULL;
    g_autoptr(GString) out = g_string_new(NULL);
    for (enum table table = 0; table < TABLE_COUNT; table++) {
        put(out, table_size(before, table));
        put(out, table_size(&after, table));
        for (uint32_t id = table_size(before, table); id < table_size(&after, table); id++)
            put_row(out, dictionary, table, id);
    }
    return compress(out);
}

bool additions_decode(const void *blob, size_t size, struct profile *dictionary)
{
    struct cursor in;
    g_autofree void *plain = decompress(blob, size, &in);
    for (enum table table = 0; table < TABLE_COUNT && plain && !in.failed; table++) {
        struct profile_sizes sizes = profile_sizes(dictionary);
        uint32_t id = table_size(&sizes, table);
        in.failed |= cursor_uleb128(&in) != id;
        for (uint64_t end = cursor_uleb128(&in); id < end && !in.failed; id++)
            if (get_row(&in, dictionary, &sizes, table, id) != id)
                return false;
    }
    return !in.failed;
}

static int by_stack(const void *a, const void *b)
{
    const struct profile_entry *first = a, *second = b;
    return (first->stack > second->stack) - (first->stack < second->stack);
}

/* A count is a whole number, or 0 followed by the bits of a double. */
union count_bits {
    double count;
    uint64_t bits;
};

/* All the stacks come first and then all the counts, since like compresses better with like. */
GBytes *counts_encode(GArray *entries)
{
    g_array_sort(entries, by_stack);
    const struct profile_entry *list = (const void *)entries->data;
    g_autoptr(GString) out = g_string_new(NULL);
    put(out, entries->len);
    for (guint i = 0; i < entries->len; i++)
        put(out, list[i].stack - (i ? list[i - 1].stack : 0));
    for (guint i = 0; i < entries->len; i++) {
        double count = list[i].count;
        bool whole = count >= 1 && count < 0x1p53 && count == (double)(uint64_t)count;
        if (!whole)
            put(out, 0);
        put(out, whole ? (uint64_t)count : (union count_bits){.count = count}.bits);
    }
    return compress(out);
}

bool counts_decode(const void *blob, size_t size, uint32_t stack_limit, GArray *entries)
{
    struct cursor in;
    g_autofree void *plain = decompress(blob, size, &in);
    if (!plain || in.failed)
        return false;
    guint length = get_below(&in, in.left / 2 + 1);
    struct profile_entry *list = (void *)g_array_set_size(entries, length)->data;
    for (uint32_t i = 0, stack = 0; i < length; i++)
        list[i].stack = stack += get_below(&in, stack_limit - stack);
    for (guint i = 0; i < length; i++) {
        uint64_t whole = cursor_uleb128(&in);
        list[i].count =
            whole ? (double)whole : (union count_bits){.bits = cursor_uleb128(&in)}.count;
        in.failed |= !(list[i].count > 0 && list[i].count < PROFILE_MAX_COUNT);
    }
    return !in.failed;
}
