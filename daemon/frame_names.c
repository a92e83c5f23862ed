#include "daemon/frame_names.h"

#include "collectors/privileged.h"
#include "daemon/code.h"
#include "daemon/counts.h"

#include "unwind/symbols/demangle.h"

/* An address, and the run of `ids` that holds its frames, outermost first. */
struct named_address {
    struct frame frame;
    uint64_t jit_time_ns; /* 0 for the whole window */
    uint32_t first, depth;
    bool reused;
};

struct frame_names {
    struct pipeline *pipeline;
    struct profile *profile;
    GHashTable *addresses; /* set of struct named_address */
    GHashTable *by_owner;  /* struct code to a GPtrArray of those that are not resolved yet */
    GArray *ids;
    struct time_span jit_times;
    bool thrifty, any_reused;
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
    const struct named_address *address = key;
    return (guint)(address->frame.address + (address->jit_time_ns >> 20)) * 2654435761U +
           GPOINTER_TO_UINT(address->frame.owner);
}

static gboolean same_frame(const void *first, const void *second)
{
    const struct named_address *a = first, *b = second;
    return a->frame.address == b->frame.address && a->frame.owner == b->frame.owner &&
           a->jit_time_ns == b->jit_time_ns;
}

struct frame_names *frame_names_new(struct pipeline *pipeline, struct profile *profile,
                                    struct time_span jit_times, bool thrifty)
{
    struct frame_names *names = g_new(struct frame_names, 1);
    *names = (struct frame_names){
        .pipeline = pipeline,
        .profile = profile,
        .addresses = g_hash_table_new_full(hash_frame, same_frame, g_free, NULL),
        .by_owner = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
        .ids = g_array_new(false, false, sizeof(uint32_t)),
        .jit_times = jit_times,
        .thrifty = thrifty,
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

static struct named_address *find(const struct frame_names *names, const struct frame *frame,
                                  uint64_t jit_time_ns)
{
    return g_hash_table_lookup(
        names->addresses, &(struct named_address){.frame = *frame, .jit_time_ns = jit_time_ns});
}

static void want(struct frame_names *names, const struct frame *frame, uint64_t jit_time_ns)
{
    if (find(names, frame, jit_time_ns))
        return;
    struct named_address *address = g_new(struct named_address, 1);
    *address = (struct named_address){.frame = *frame, .jit_time_ns = jit_time_ns};
    g_hash_table_add(names->addresses, address);

    GPtrArray *siblings = g_hash_table_lookup(names->by_owner, frame->owner);
    if (!siblings) {
        siblings = g_ptr_array_new();
        g_hash_table_insert(names->by_owner, (void *)frame->owner, siblings);
    }
    g_ptr_array_add(siblings, address);
}

void frame_names_want(struct frame_names *names, const struct frame *frame)
{
    want(names, frame, 0);
}

void frame_names_want_at(struct frame_names *names, const struct frame *frame, uint64_t jit_time_ns)
{
    if (find(names, frame, 0)->reused)
        want(names, frame, jit_time_ns);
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
    g_autoptr(Demangler) demangler = demangler_new();
    g_autofree struct kernel_name *found = g_new(struct kernel_name, KERNEL_NAME_BATCH);
    for (size_t done = 0; done < batch->count; done += KERNEL_NAME_BATCH) {
        size_t count = MIN(batch->count - done, KERNEL_NAME_BATCH);
        if (privileged_name_kernel(batch->addresses + done, count, found) < 0)
            return false;
        for (size_t i = 0; i < count; i++) {
            const char *name =
                found[i].text[0] ? demangler_name(demangler, found[i].text) : UNKNOWN_KERNEL_NAME;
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
    (batch->names->thrifty ? dso_namer_name_thriftily
                           : dso_namer_name)(batch->names->pipeline->dso_namer, code->dso,
                                             batch->addresses, batch->count, receive, batch);
}

static void receive_jit(size_t index, const struct source_name *found, size_t depth, void *context)
{
    struct batch *batch = context;
    batch->targets[index]->depth = 0;
    batch->targets[index]->reused = !found->function;
    batch->names->any_reused |= !found->function;
    if (found->function)
        receive(index, found, depth, batch);
}

static void name_jit(struct batch *batch, struct jit_source *source)
{
    g_autofree struct jit_sample *samples = g_new0(struct jit_sample, batch->count);
    for (size_t i = 0; i < batch->count; i++) {
        uint64_t time_ns = batch->targets[i]->jit_time_ns;
        samples[i].address = batch->addresses[i];
        samples[i].taken = time_ns ? (struct time_span){time_ns, time_ns} : batch->names->jit_times;
        samples[i].taken.earliest_ns -= MIN(samples[i].taken.earliest_ns, JIT_TIME_STEP_NS);
    }
    batch->kind = FRAME_JIT;
    jit_source_name(source, samples, batch->count, receive_jit, batch);
    for (size_t i = 0; i < batch->count; i++)
        if (batch->targets[i]->depth == 0)
            receive(i, &(struct source_name){.function = "[jit]"}, 1, batch);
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
    } else if (code->kind == MAPPING_JIT) {
        name_jit(&batch, code->jit);
    } else {
        name_file(&batch, code);
    }
}

bool frame_names_resolve(struct frame_names *names)
{
    g_hash_table_foreach(names->by_owner, name_owner, names);
    g_hash_table_remove_all(names->by_owner);
    return names->any_reused;
}

uint32_t frame_names_add_nodes(const struct frame_names *names, uint32_t caller_node,
                               const struct frame *frame, uint64_t jit_time_ns)
{
    const struct named_address *address = find(names, frame, 0);
    uint32_t node = caller_node;
    if (address->reused)
        address = find(names, frame, jit_time_ns);
    for (uint32_t i = 0; i < address->depth; i++)
        node = profile_add_node(names->profile, node,
                                g_array_index(names->ids, uint32_t, address->first + i));
    return node;
}
