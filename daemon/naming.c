#include "daemon/naming.h"

#include "daemon/code.h"
#include "daemon/frame_names.h"
#include "daemon/service/labels.h"

struct naming {
    struct profile *profile;
    struct frame_names *frames;
    GArray *names;         /* what `frames` calls the frames of each segment */
    GHashTable *processes; /* struct identity to struct profile_task, less the thread */
    bool by_time;          /* some JIT addresses were reused during the window */
};

static void want_segments(struct naming *naming, const struct segment *segment)
{
    for (; segment && !segment->first_name; segment = segment->callers) {
        guint first = ((struct segment *)segment)->first_name = naming->names->len;
        g_array_set_size(naming->names, first + segment->length);
        for (uint32_t i = 0; i < segment->length; i++)
            g_array_index(naming->names, uint32_t, first + i) =
                frame_names_want(naming->frames, &segment->frames[i]);
    }
}

static void want_stack(void *item, void *context)
{
    struct counted_stack *stack = item;
    struct naming *naming = context;
    if (stack->has_leaf)
        stack->leaf_name = frame_names_want(naming->frames, &stack->leaf);
    want_segments(naming, stack->callers);
    want_segments(naming, stack->kernel);
}

static uint32_t name_in(const struct naming *naming, const struct segment *segment, uint32_t index,
                        uint64_t jit_time_ns)
{
    uint32_t name = g_array_index(naming->names, uint32_t, segment->first_name + index);
    return jit_time_ns ? frame_names_want_at(naming->frames, name, jit_time_ns) : name;
}

static void want_at_its_time(void *item, void *context)
{
    struct counted_stack *stack = item;
    const struct naming *naming = context;
    if (!stack->jit_time_ns)
        return;
    if (stack->has_leaf)
        stack->leaf_name =
            frame_names_want_at(naming->frames, stack->leaf_name, stack->jit_time_ns);
    for (const struct segment *segment = stack->callers; segment; segment = segment->callers)
        for (uint32_t i = 0; i < segment->length; i++)
            name_in(naming, segment, i, stack->jit_time_ns);
}

static void widen_jit_times(void *item, void *context)
{
    const struct counted_stack *stack = item;
    struct time_span *times = context;
    if (stack->jit_time_ns)
        *times = (struct time_span){MIN(times->earliest_ns, stack->jit_time_ns),
                                    MAX(times->latest_ns, stack->jit_time_ns)};
}

static uint32_t add_frames(struct naming *naming, uint32_t node, const struct segment *segment,
                           uint64_t jit_time_ns)
{
    for (uint32_t i = segment->length; i-- > 0;)
        node =
            frame_names_add_nodes(naming->frames, node, name_in(naming, segment, i, jit_time_ns));
    return node;
}

/* The node of a chain that starts at the root, and has the same names all through the window. */
static uint32_t add_from_root(struct naming *naming, const struct segment *segment)
{
    if (!segment)
        return 0;
    if (!segment->node)
        ((struct segment *)segment)->node =
            add_frames(naming, add_from_root(naming, segment->callers), segment, 0);
    return segment->node;
}

static uint32_t add_under(struct naming *naming, uint32_t node, const struct segment *segment,
                          uint64_t jit_time_ns)
{
    return segment ? add_frames(naming, add_under(naming, node, segment->callers, jit_time_ns),
                                segment, jit_time_ns)
                   : node;
}

static uint32_t add_user_frames(struct naming *naming, const struct counted_stack *stack)
{
    uint64_t time_ns = naming->by_time ? stack->jit_time_ns : 0;
    uint32_t node = time_ns ? add_under(naming, 0, stack->callers, time_ns)
                            : add_from_root(naming, stack->callers);
    return stack->has_leaf ? frame_names_add_nodes(naming->frames, node, stack->leaf_name) : node;
}

/* In exec and exit a task still has the registers of a program whose memory is gone. */
static bool has_lost_its_program(struct naming *naming, const struct counted_stack *stack)
{
    static const char *const functions[] = {"do_exit", "load_elf_binary", "bprm_execve", NULL};
    const struct profile *profile = naming->profile;
    for (uint32_t id = add_from_root(naming, stack->kernel); id;) {
        const struct profile_node *node = profile_get_node(profile, id);
        if (g_strv_contains(functions, profile_get_string(
                                           profile, profile_get_frame(profile, node->frame)->name)))
            return true;
        id = node->caller;
    }
    return false;
}

static uint32_t add_task(struct naming *naming, const struct counted_stack *stack)
{
    struct profile_task *task = g_hash_table_lookup(naming->processes, stack->identity);
    if (!task) {
        task = g_new0(struct profile_task, 1);
        task->pid = stack->identity->pid;
        task->labels[LABEL_COMM] = profile_add_string(naming->profile, stack->identity->comm);
        identity_refresh(stack->identity);
        g_autofree char *cgroup = identity_cgroup(stack->identity);
        labels_fill(cgroup, naming->profile, task);
        g_hash_table_insert(naming->processes, stack->identity, task);
    }
    task->labels[LABEL_THREAD] = profile_add_string(naming->profile, stack->thread);
    return profile_add_task(naming->profile, task);
}

static uint32_t add_state(struct profile *profile, uint32_t node, enum sample_kind kind)
{
    static const char *const names[] = {[SAMPLE_SLEEPING] = "[sleeping]",
                                        [SAMPLE_WAITING_FOR_IO] = "[waiting for I/O]",
                                        [SAMPLE_WAITING_FOR_CPU] = "[waiting for a CPU]"};
    if (kind == SAMPLE_RUNNING)
        return node;
    struct profile_frame frame = {.name = profile_add_string(profile, names[kind]),
                                  .kind = FRAME_STATE};
    return profile_add_node(profile, node, profile_add_frame(profile, &frame));
}

static double weight_of(const struct counted_stack *stack, const struct profile_info *info)
{
    uint64_t microseconds = (stack->period + PROFILE_MICROSECOND_NS / 2) / PROFILE_MICROSECOND_NS;
    if (info->kind != PROFILE_CPU)
        return (double)microseconds;
    return (double)(info->counts_events ? stack->period : stack->samples);
}

static void count_stack(void *item, void *context)
{
    const struct counted_stack *stack = item;
    struct naming *naming = context;
    struct profile *profile = naming->profile;
    struct profile_stack named = {.task = add_task(naming, stack)};

    bool whole = stack->verdict == VERDICT_WHOLE;
    if (whole || !has_lost_its_program(naming, stack)) {
        named.incomplete = whole ? 0 : profile_add_string(profile, verdict_name(stack->verdict));
        named.node = add_user_frames(naming, stack);
    }
    named.node = add_state(profile, add_under(naming, named.node, stack->kernel, 0), stack->kind);
    profile_count(profile, profile_add_stack(profile, &named),
                  weight_of(stack, profile_get_info(profile)));
}

static void each_stack(GPtrArray *parts, GFunc visit, void *context)
{
    for (unsigned i = 0; i < parts->len; i++)
        g_ptr_array_foreach(counts_stacks(parts->pdata[i]), visit, context);
}

static void fill(struct pipeline *pipeline, GPtrArray *parts, struct profile *profile, bool thrifty)
{
    struct time_span jit_times = {UINT64_MAX, 0};
    each_stack(parts, widen_jit_times, &jit_times);

    g_autoptr(GHashTable) processes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GArray) names = g_array_set_size(g_array_new(false, false, sizeof(uint32_t)), 1);
    struct naming naming = {profile, frame_names_new(pipeline, profile, jit_times, thrifty), names,
                            processes, false};

    each_stack(parts, want_stack, &naming);
    naming.by_time = frame_names_resolve(naming.frames);
    if (naming.by_time) {
        each_stack(parts, want_at_its_time, &naming);
        frame_names_resolve(naming.frames);
    }
    each_stack(parts, count_stack, &naming);
    frame_names_free(naming.frames);
}

void naming_fill(struct pipeline *pipeline, GPtrArray *parts, struct profile *profile)
{
    fill(pipeline, parts, profile, false);
}

void naming_fill_thriftily(struct pipeline *pipeline, GPtrArray *parts, struct profile *profile)
{
    fill(pipeline, parts, profile, true);
}

static void note_jit_source(const struct frame *frame, GHashTable *sources)
{
    const struct code *code = frame->owner;
    if (code && code->jit)
        g_hash_table_add(sources, code->jit);
}

static void note_jit_sources(void *item, void *sources)
{
    const struct counted_stack *stack = item;
    if (!stack->jit_time_ns)
        return;
    if (stack->has_leaf)
        note_jit_source(&stack->leaf, sources);
    for (const struct segment *segment = stack->callers; segment; segment = segment->callers)
        for (uint32_t i = 0; i < segment->length; i++)
            note_jit_source(&segment->frames[i], sources);
}

static gboolean has_no_file(void *source, void *value G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
    return !jit_source_has_file(source);
}

bool naming_awaits_jit_file(GPtrArray *parts)
{
    g_autoptr(GHashTable) sources = g_hash_table_new(NULL, NULL);
    each_stack(parts, note_jit_sources, sources);
    return g_hash_table_find(sources, has_no_file, NULL) != NULL;
}

size_t naming_size(GPtrArray *parts)
{
    size_t size = 0;
    for (unsigned i = 0; i < parts->len; i++)
        size += counts_stacks(parts->pdata[i])->len + counts_segment_count(parts->pdata[i]);
    return size;
}
