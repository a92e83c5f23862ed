#include "daemon/witness.h"

#include <inttypes.h>
#include <pthread.h>

#include "daemon/code.h"
#include "daemon/frame_names.h"

/* Common failures come early, so what is turned away after this many is rare. */
#define MAX_STEPS 262144

struct trace {
    enum verdict verdict;
    struct frame last;
    GArray *steps; /* struct unwind_step, each with a reference to its owner */
};

static struct {
    atomic_bool started;
    pthread_mutex_t lock;
    GHashTable *traces;
    GStringChunk *rules;
    size_t steps;
} witness = {.lock = PTHREAD_MUTEX_INITIALIZER};

static guint hash_trace(const void *trace)
{
    return (guint)((const struct trace *)trace)->last.address;
}

static gboolean same_trace(const void *first, const void *second)
{
    const struct trace *a = first, *b = second;
    return a->verdict == b->verdict && a->last.owner == b->last.owner &&
           a->last.address == b->last.address;
}

void witness_start(void)
{
    if (witness.started)
        return;
    witness.traces = g_hash_table_new(hash_trace, same_trace);
    witness.rules = g_string_chunk_new(4096);
    witness.started = true;
}

static const char *keep(const char *text)
{
    return text ? g_string_chunk_insert_const(witness.rules, text) : NULL;
}

static void note_step(const struct unwind_step *step, void *context)
{
    struct trace *trace = context;
    struct unwind_step kept = *step;
    kept.source = keep(step->source);
    kept.rule = keep(step->rule);
    code_ref((struct code *)kept.frame.owner);
    g_array_append_val(trace->steps, kept);
    witness.steps++;
}

void witness_see(struct unwinder *unwinder, const struct unwind_input *input,
                 struct unwind_result *result)
{
    if (!witness.started)
        return;
    struct trace seen = {.verdict = result->verdict};
    if (result->count > 0)
        seen.last = result->frames[result->count - 1];

    pthread_mutex_lock(&witness.lock);
    if (witness.steps < MAX_STEPS && !g_hash_table_contains(witness.traces, &seen)) {
        struct trace *trace = g_memdup2(&seen, sizeof seen);
        trace->steps = g_array_new(false, false, sizeof(struct unwind_step));
        code_ref((struct code *)trace->last.owner);
        unwinder_trace(unwinder, input, result, note_step, trace);
        g_hash_table_add(witness.traces, trace);
    }
    pthread_mutex_unlock(&witness.lock);
}

/* The function that holds a frame, not what is inlined in it. */
static const char *function_of(struct frame_names *names, const struct profile *profile,
                               const struct frame *frame)
{
    const struct profile_node *node =
        profile_get_node(profile, frame_names_add_nodes(names, 0, frame_names_want(names, frame)));
    while (node->caller)
        node = profile_get_node(profile, node->caller);
    return profile_get_string(profile, profile_get_frame(profile, node->frame)->name);
}

static const struct trace *find_trace(struct pipeline *pipeline, const char *reason,
                                      const char *function)
{
    g_autoptr(GList) traces = g_hash_table_get_keys(witness.traces);
    g_autoptr(Profile) profile = profile_new();
    struct frame_names *names = frame_names_new(pipeline, profile, (struct time_span){0}, false);
    for (const GList *link = traces; link; link = link->next)
        frame_names_want(names, &((const struct trace *)link->data)->last);
    frame_names_resolve(names);

    const struct trace *found = NULL;
    for (const GList *link = traces; link && !found; link = link->next) {
        const struct trace *trace = link->data;
        if (g_str_equal(verdict_name(trace->verdict), reason) &&
            (!function || g_str_equal(function_of(names, profile, &trace->last), function)))
            found = trace;
    }
    frame_names_free(names);
    return found;
}

/* As text, since JSON numbers do not hold 64 bits everywhere. */
static json_t *hexadecimal(uint64_t value)
{
    return json_sprintf("%#" PRIx64, value);
}

static json_t *describe_step(const struct unwind_step *step, const char *function)
{
    const struct code *code = step->frame.owner;
    g_autofree char *file = code && code->path ? g_utf8_make_valid(code->path, -1) : NULL;
    return json_pack("{ss ss* so so so ss* ss* so* so*}", "function", function, "file", file,
                     "address", hexadecimal(step->frame.address), "pc", hexadecimal(step->pc), "sp",
                     hexadecimal(step->sp), "source", step->source, "rule", step->rule, "read_at",
                     step->read_at ? hexadecimal(step->read_at) : NULL, "value",
                     step->found ? hexadecimal(step->value) : NULL);
}

static json_t *describe_steps(struct pipeline *pipeline, const GArray *steps)
{
    g_autoptr(Profile) profile = profile_new();
    struct frame_names *names = frame_names_new(pipeline, profile, (struct time_span){0}, false);
    for (unsigned i = 0; i < steps->len; i++)
        frame_names_want(names, &g_array_index(steps, struct unwind_step, i).frame);
    frame_names_resolve(names);

    json_t *described = json_array();
    for (unsigned i = 0; i < steps->len; i++) {
        const struct unwind_step *step = &g_array_index(steps, struct unwind_step, i);
        json_array_append_new(described,
                              describe_step(step, function_of(names, profile, &step->frame)));
    }
    frame_names_free(names);
    return described;
}

json_t *witness_recall(struct pipeline *pipeline, const char *reason, const char *function)
{
    if (!witness.started)
        return NULL;
    pthread_mutex_lock(&witness.lock);
    const struct trace *trace = find_trace(pipeline, reason, function);
    json_t *steps = trace ? describe_steps(pipeline, trace->steps) : NULL;
    pthread_mutex_unlock(&witness.lock);
    return steps;
}
