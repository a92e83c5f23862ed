#include "daemon/frame_names.h"

#include "collectors/privileged.h"
#include "daemon/code.h"
#include "daemon/counts.h"

#include "proto/intern.h"
#include "unwind/symbols/demangle.h"

#define UNKNOWN_OWNER 1

struct place {
    uint64_t owner, address;
    uint64_t jit_time_ns; /* 0 for the whole window */
};

/* The run of `ids` that holds a place's frames, outermost first. */
struct named_place {
    uint32_t first;
    uint16_t depth;
    bool reused;
};

struct frame_names {
    struct pipeline *pipeline;
    struct profile *profile;
    struct intern places;
    GArray *named;        /* by the number of a place */
    GHashTable *by_owner; /* struct code to a GArray of the numbers that are not resolved yet */
    GArray *ids;
    struct time_span jit_times;
    bool thrifty, any_reused;
};

/* The addresses of one owner, while they are being named. */
struct batch {
    struct frame_names *names;
    const uint32_t *targets;
    uint64_t *addresses;
    size_t count;
    uint32_t object;
    enum frame_kind kind;
};

struct frame_names *frame_names_new(struct pipeline *pipeline, struct profile *profile,
                                    struct time_span jit_times, bool thrifty)
{
    struct frame_names *names = g_new(struct frame_names, 1);
    *names = (struct frame_names){
        .pipeline = pipeline,
        .profile = profile,
        .named = g_array_new(false, true, sizeof(struct named_place)),
        .by_owner = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
        .ids = g_array_new(false, false, sizeof(uint32_t)),
        .jit_times = jit_times,
        .thrifty = thrifty,
    };
    intern_init(&names->places, sizeof(struct place));
    return names;
}

void frame_names_free(struct frame_names *names)
{
    intern_clear(&names->places);
    g_array_unref(names->named);
    g_hash_table_unref(names->by_owner);
    g_array_unref(names->ids);
    g_free(names);
}

static const struct place *place_of(const struct frame_names *names, uint32_t number)
{
    return intern_get(&names->places, number);
}

static struct named_place *named(const struct frame_names *names, uint32_t number)
{
    return &g_array_index(names->named, struct named_place, number);
}

static uint32_t want(struct frame_names *names, struct place place)
{
    void *owner = (void *)(uintptr_t)place.owner;
    /* Record 0 is there from the start, so it would never be new. */
    place.owner = place.owner ?: UNKNOWN_OWNER;
    uint32_t next = names->places.count, number = intern_add(&names->places, &place);
    if (number != next)
        return number;

    GArray *siblings = g_hash_table_lookup(names->by_owner, owner);
    if (!siblings) {
        siblings = g_array_new(false, false, sizeof number);
        g_hash_table_insert(names->by_owner, owner, siblings);
    }
    g_array_append_val(siblings, number);
    return number;
}

uint32_t frame_names_want(struct frame_names *names, const struct frame *frame)
{
    return want(names, (struct place){(uintptr_t)frame->owner, frame->address, 0});
}

uint32_t frame_names_want_at(struct frame_names *names, uint32_t frame, uint64_t jit_time_ns)
{
    struct place place = *place_of(names, frame);
    place.jit_time_ns = jit_time_ns;
    return named(names, frame)->reused ? want(names, place) : frame;
}

static void receive(size_t index, const struct source_name *found, size_t depth, void *context)
{
    struct batch *batch = context;
    struct profile *profile = batch->names->profile;
    struct named_place *target = named(batch->names, batch->targets[index]);
    target->first = batch->names->ids->len;
    target->depth = depth;
    for (size_t i = 0; i < depth; i++) {
        /* An address that is not relative to a file would give away the memory layout. */
        struct profile_frame frame = {
            .address = batch->object ? batch->addresses[index] : 0,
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
    *named(batch->names, batch->targets[index]) = (struct named_place){.reused = !found->function};
    batch->names->any_reused |= !found->function;
    if (found->function)
        receive(index, found, depth, batch);
}

static void name_jit(struct batch *batch, struct jit_source *source)
{
    g_autofree struct jit_sample *samples = g_new0(struct jit_sample, batch->count);
    for (size_t i = 0; i < batch->count; i++) {
        uint64_t time_ns = place_of(batch->names, batch->targets[i])->jit_time_ns;
        samples[i].address = batch->addresses[i];
        samples[i].taken = time_ns ? (struct time_span){time_ns, time_ns} : batch->names->jit_times;
        samples[i].taken.earliest_ns -= MIN(samples[i].taken.earliest_ns, JIT_TIME_STEP_NS);
    }
    batch->kind = FRAME_JIT;
    jit_source_name(source, samples, batch->count, receive_jit, batch);
    for (size_t i = 0; i < batch->count; i++)
        if (named(batch->names, batch->targets[i])->depth == 0)
            receive(i, &(struct source_name){.function = "[jit]"}, 1, batch);
}

static void name_owner(void *owner, void *value, void *names)
{
    const struct code *code = owner;
    const GArray *targets = value;
    g_autofree uint64_t *addresses = g_new(uint64_t, targets->len);
    struct batch batch = {names,     (const void *)targets->data, addresses, targets->len, 0,
                          FRAME_USER};
    for (size_t i = 0; i < batch.count; i++)
        addresses[i] = place_of(names, batch.targets[i])->address;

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
    g_array_set_size(names->named, names->places.count);
    g_hash_table_foreach(names->by_owner, name_owner, names);
    g_hash_table_remove_all(names->by_owner);
    return names->any_reused;
}

uint32_t frame_names_add_nodes(const struct frame_names *names, uint32_t caller_node,
                               uint32_t frame)
{
    const struct named_place *place = named(names, frame);
    uint32_t node = caller_node;
    for (uint32_t i = 0; i < place->depth; i++)
        node = profile_add_node(names->profile, node,
                                g_array_index(names->ids, uint32_t, place->first + i));
    return node;
}
