#include "daemon/frame_names.h"

#include <inttypes.h>
#include <string.h>

#include "collectors/privileged.h"
#include "daemon/code.h"

/* An address, and the run of `ids` that holds its frames, outermost first. */
struct named_address {
    struct frame frame;
    uint32_t first, depth;
};

struct frame_names {
    struct pipeline *pipeline;
    struct profile *profile;
    GHashTable *addresses; /* set of struct named_address */
    GHashTable *by_owner;  /* struct code to a GPtrArray of those */
    GArray *ids;
};

/* The addresses of one owner, while they are being named. */
struct batch {
    struct frame_names *names;
    struct named_address **targets;
    uint64_t *addresses;
    size_t count;
    uint32_t object;
    enum frame_kind kind;
};

static guint hash_frame(const void *key)
{
    const struct frame *frame = key;
    return (guint)frame->address * 2654435761U + GPOINTER_TO_UINT(frame->owner);
}

static gboolean same_frame(const void *first, const void *second)
{
    const struct frame *a = first, *b = second;
    return a->address == b->address && a->owner == b->owner;
}

struct frame_names *frame_names_new(struct pipeline *pipeline, struct profile *profile)
{
    struct frame_names *names = g_new(struct frame_names, 1);
    *names = (struct frame_names){
        .pipeline = pipeline,
        .profile = profile,
        .addresses = g_hash_table_new_full(hash_frame, same_frame, g_free, NULL),
        .by_owner = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
        .ids = g_array_new(false, false, sizeof(uint32_t)),
    };
    return names;
}

void frame_names_free(struct frame_names *names)
{
    g_hash_table_unref(names->addresses);
    g_hash_table_unref(names->by_owner);
    g_array_unref(names->ids);
    g_free(names);
}

void frame_names_want(struct frame_names *names, const struct frame *frame)
{
    if (g_hash_table_contains(names->addresses, frame))
        return;
    struct named_address *address = g_new(struct named_address, 1);
    *address = (struct named_address){.frame = *frame};
    g_hash_table_add(names->addresses, address);

    GPtrArray *siblings = g_hash_table_lookup(names->by_owner, frame->owner);
    if (!siblings) {
        siblings = g_ptr_array_new();
        g_hash_table_insert(names->by_owner, (void *)frame->owner, siblings);
    }
    g_ptr_array_add(siblings, address);
}

static void receive(size_t index, const struct source_name *found, size_t depth, void *context)
{
    struct batch *batch = context;
    struct profile *profile = batch->names->profile;
    struct named_address *target = batch->targets[index];
    target->first = batch->names->ids->len;
    target->depth = depth;
    for (size_t i = 0; i < depth; i++) {
        /* An address that is not relative to a file would give away the memory layout. */
        struct profile_frame frame = {
            .address = batch->object ? target->frame.address : 0,
            .object = batch->object,
            .name = profile_add_string(profile, found[i].function),
            .file = profile_add_string(profile, found[i].file),
            .line = found[i].line,
            .kind = i > 0 ? FRAME_INLINED : batch->kind,
        };
        uint32_t id = profile_add_frame(profile, &frame);
        g_array_append_val(batch->names->ids, id);
    }
}

static void name_all(struct batch *batch, const char *name)
{
    for (size_t i = 0; i < batch->count; i++)
        receive(i, &(struct source_name){.function = name}, 1, batch);
}

static bool name_kernel_by_bpf(struct batch *batch)
{
    g_autofree struct kernel_name *found = g_new(struct kernel_name, KERNEL_NAME_BATCH);
    for (size_t done = 0; done < batch->count; done += KERNEL_NAME_BATCH) {
        size_t count = MIN(batch->count - done, KERNEL_NAME_BATCH);
        if (privileged_name_kernel(batch->addresses + done, count, found) < 0)
            return false;
        for (size_t i = 0; i < count; i++) {
            const char *name = found[i].text[0] ? found[i].text : "[kernel]";
            receive(done + i, &(struct source_name){.function = name}, 1, batch);
        }
    }
    return true;
}

static void name_kernel(struct batch *batch)
{
    static atomic_flag said_hidden = ATOMIC_FLAG_INIT;
    struct pipeline *pipeline = batch->names->pipeline;
    batch->kind = FRAME_KERNEL;
    if (pipeline->bpf && name_kernel_by_bpf(batch))
        return;
    if (!kernel_namer_name(pipeline->kernel_namer, batch->addresses, batch->count, receive,
                           batch) &&
        !atomic_flag_test_and_set(&said_hidden))
        g_message("the kernel hides its addresses (kernel.kptr_restrict), so its frames have no "
                  "names");
}

static void name_file(struct batch *batch, const struct code *code)
{
    struct profile *profile = batch->names->profile;
    if (!code->dso) {
        g_autofree char *file = g_path_get_basename(code->path);
        name_all(batch, file);
        return;
    }
    struct profile_object object = {profile_add_string(profile, code->path),
                                    profile_add_string(profile, dso_build_id(code->dso))};
    batch->object = profile_add_object(profile, &object);
    dso_namer_name(batch->names->pipeline->dso_namer, code->dso, batch->addresses, batch->count,
                   receive, batch);
}

static void name_owner(void *owner, void *value, void *names)
{
    const struct code *code = owner;
    GPtrArray *targets = value;
    g_autofree uint64_t *addresses = g_new(uint64_t, targets->len);
    struct batch batch = {
        names, (struct named_address **)targets->pdata, addresses, targets->len, 0, FRAME_USER};
    for (size_t i = 0; i < batch.count; i++)
        addresses[i] = batch.targets[i]->frame.address;

    if (!code) {
        name_all(&batch, "[unknown]");
    } else if (code == &kernel_code) {
        name_kernel(&batch);
    } else if (code->kind == MAPPING_JIT || (code->dso && !dso_is_elf(code->dso))) {
        batch.kind = FRAME_JIT;
        name_all(&batch, "[jit]");
    } else {
        name_file(&batch, code);
    }
}

void frame_names_resolve(struct frame_names *names)
{
    g_hash_table_foreach(names->by_owner, name_owner, names);
}

uint32_t frame_names_add_nodes(const struct frame_names *names, uint32_t node,
                               const struct frame *frame)
{
    const struct named_address *address = g_hash_table_lookup(names->addresses, frame);
    for (uint32_t i = 0; i < address->depth; i++)
        node = profile_add_node(names->profile, node,
                                g_array_index(names->ids, uint32_t, address->first + i));
    return node;
}
