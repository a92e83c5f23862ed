#include "tests/oracle/judge.h"

#include <inttypes.h>
#include <jansson.h>

#include "unwind/dso_private.h"
#include "unwind/target.h"

#define MAX_SKEW 20
#define MAX_LEAP_STEPS 32
#define MAX_FAULTS 5000

enum category {
    WITH_CFI,
    WITHOUT_CFI,
    SKEWED,
    SKEWED_RETURNED,
    CATEGORY_COUNT
};
enum outcome {
    RIGHT,
    MARKED,
    ERASED,
    INVENTED,
    WRONG,
    OUTCOME_COUNT
};

struct judge {
    struct unwinder *unwinder;
    bool skew;
    json_int_t counts[CATEGORY_COUNT][OUTCOME_COUNT];
    GHashTable *covered; /* pc to whether an FDE covers it */
    json_t *faults;      /* "category outcome place" to a count and an example */
};

/* An instruction that was executed a little while ago. */
struct moment {
    uint64_t pc;
    GArray *frames;
    guint least_depth; /* of the stack since then */
};

/* A whole stack that differs from the truth, which a longjmp may be about to make true. */
struct doubt {
    uint64_t step;
    enum category category;
    guint depth;       /* of the true stack, without the frames of signal handlers */
    GArray *addresses; /* of the callers, likewise */
    char *place, *details;
};

static const char *const category_names[] = {"cfi", "no_cfi", "skewed", "skewed_returned"};
static const char *const outcome_names[] = {"right", "marked", "erased", "invented", "wrong"};

struct judge *judge_new(struct dso_cache *cache, bool skew)
{
    struct judge *judge = g_new0(struct judge, 1);
    judge->unwinder = unwinder_new(cache);
    judge->skew = skew;
    judge->covered = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    judge->faults = json_object();
    return judge;
}

void judge_free(struct judge *judge)
{
    unwinder_free(judge->unwinder);
    g_hash_table_destroy(judge->covered);
    json_decref(judge->faults);
    g_free(judge);
}

static bool has_cfi(struct judge *judge, const struct unwind_input *input)
{
    uint64_t pc = input->registers.pc;
    gpointer covered;
    if (g_hash_table_lookup_extended(judge->covered, &pc, NULL, &covered))
        return covered;
    const struct mapping *mapping = target_mapping(input, pc);
    const struct space_object *object = mapping ? mapping->owner : NULL;
    struct extent function;
    bool found = false;
    if (object && object->dso) {
        struct binary *binary = dso_lock_binary(object->dso);
        found = binary->arch && cfi_function_at(binary, pc - object->bias, &function);
        dso_unlock_binary(object->dso);
    }
    g_hash_table_insert(judge->covered, g_memdup2(&pc, sizeof(pc)), GINT_TO_POINTER(found));
    return found;
}

static char *describe_place(const struct unwind_input *input, uint64_t address)
{
    const struct mapping *mapping = target_mapping(input, address);
    const struct space_object *object = mapping ? mapping->owner : NULL;
    g_autofree char *name = g_path_get_basename(object ? object->path : "?");
    return g_strdup_printf("%s+%#" PRIx64, name, address - (object ? object->bias : 0));
}

static void append_place(GString *text, const struct unwind_input *input, uint64_t address)
{
    g_autofree char *place = describe_place(input, address);
    g_string_append_printf(text, " %s", place);
}

static uint64_t expected_address(const GArray *truth, size_t caller)
{
    const struct shadow_frame *frame =
        &g_array_index(truth, struct shadow_frame, truth->len - 1 - caller);
    return frame->pc - frame->called;
}

static char *describe_fault(const struct unwind_input *input, const struct unwind_result *result,
                            const GArray *truth)
{
    GString *text = g_string_new(verdict_name(result->verdict));
    for (size_t i = 1; i < MIN(result->count, 12); i++)
        append_place(text, input, space_frame_address(&result->frames[i]));
    g_string_append(text, ", but truly");
    for (size_t i = 0; i < MIN(truth->len, 11); i++)
        append_place(text, input, expected_address(truth, i));
    return g_string_free(text, FALSE);
}

static void score(struct judge *judge, enum category category, enum outcome outcome,
                  const char *place, const char *details)
{
    judge->counts[category][outcome]++;
    if (outcome == RIGHT || (category == SKEWED_RETURNED && outcome != WRONG))
        return;
    g_autofree char *key =
        g_strjoin(" ", category_names[category], outcome_names[outcome], place, NULL);
    json_t *count = json_object_get(json_object_get(judge->faults, key), "count");
    if (count)
        json_integer_set(count, json_integer_value(count) + 1);
    else if (json_object_size(judge->faults) < MAX_FAULTS ||
             (outcome == WRONG && category < SKEWED))
        json_object_set_new(judge->faults, key, json_pack("{si ss}", "count", 1, "found", details));
}

/* Whether any register or any word of the stacks holds an address, in whatever form. */
static bool sample_holds(const struct unwind_input *input, uint64_t address)
{
    const struct architecture *arch = architecture_by_id(input->arch);
    uint64_t mask =
        (arch->address_mask ? arch->address_mask(input) : UINT64_MAX) & ~(uint64_t)arch->mode_mask;
    bool found = false;
    for (unsigned i = 0; i < arch->register_count; i++)
        found |= (input->registers.value[i] & mask) == address;
    for (size_t i = 0; i < input->region_count; i++) {
        const struct memory_region *region = &input->regions[i];
        for (uint64_t at = 0, word; at < region->size && target_read_word(input, region->start + at,
                                                                          arch->word_size, &word);
             at += arch->word_size)
            found |= (word & mask) == address;
    }
    return found;
}

static enum outcome compare(const struct unwind_input *input, const struct unwind_result *result,
                            const GArray *truth)
{
    bool is_prefix = result->count <= truth->len + 1;
    for (size_t i = 0; is_prefix && i < result->count; i++)
        is_prefix = space_frame_address(&result->frames[i]) ==
                    (i ? expected_address(truth, i - 1) : input->registers.pc);
    if (result->verdict != VERDICT_WHOLE && !is_prefix)
        return INVENTED;
    if (result->verdict != VERDICT_WHOLE) {
        bool lacks_caller = !input->skewed && result->count > 0 && result->count <= truth->len;
        return lacks_caller &&
                       !sample_holds(
                           input,
                           g_array_index(truth, struct shadow_frame, truth->len - result->count).pc)
                   ? ERASED
                   : MARKED;
    }
    return is_prefix && result->count == truth->len + 1 ? RIGHT : WRONG;
}

/* How many callers are right, up to and with the outermost of them that a signal interrupted. */
static size_t callers_in_handlers(const struct unwind_result *result, const GArray *truth)
{
    size_t count = 0;
    for (size_t i = 0; i < truth->len && i + 1 < result->count &&
                       space_frame_address(&result->frames[i + 1]) == expected_address(truth, i);
         i++)
        if (!g_array_index(truth, struct shadow_frame, truth->len - 1 - i).called)
            count = i + 1;
    return count;
}

static void judge_sample(struct judge_thread *thread, const struct unwind_input *input,
                         const GArray *truth, enum category category)
{
    struct unwind_result result;
    space_walk(thread->judge->unwinder, input, &result);
    enum outcome outcome = compare(input, &result, truth);
    g_autofree char *place = outcome == RIGHT ? NULL : describe_place(input, input->registers.pc);
    g_autofree char *details = outcome == RIGHT ? NULL : describe_fault(input, &result, truth);
    if (outcome != WRONG || input->skewed) {
        score(thread->judge, category, outcome, place, details);
        return;
    }
    struct doubt *doubt = g_new(struct doubt, 1);
    size_t handled = callers_in_handlers(&result, truth);
    *doubt = (struct doubt){thread->steps,           category,
                            truth->len - handled,    g_array_new(FALSE, FALSE, sizeof(uint64_t)),
                            g_steal_pointer(&place), g_steal_pointer(&details)};
    for (size_t i = 1 + handled; i < result.count; i++) {
        uint64_t address = space_frame_address(&result.frames[i]);
        g_array_append_val(doubt->addresses, address);
    }
    g_queue_push_tail(&thread->doubts, doubt);
}

static void settle_doubt(struct judge_thread *thread, enum outcome outcome)
{
    struct doubt *doubt = g_queue_pop_head(&thread->doubts);
    score(thread->judge, doubt->category, outcome, doubt->place, doubt->details);
    g_array_unref(doubt->addresses);
    g_free(doubt->place);
    g_free(doubt->details);
    g_free(doubt);
}

/* While longjmp loads its target's registers, its caller is as much the target as anything. */
static bool foresaw_leap(const struct doubt *doubt, const GArray *truth, uint64_t pc)
{
    const uint64_t *addresses = (const uint64_t *)doubt->addresses->data;
    bool right = doubt->addresses->len == truth->len + 1 && pc - addresses[0] <= 1;
    for (size_t i = 0; right && i < truth->len; i++)
        right = addresses[i + 1] == expected_address(truth, i);
    return right;
}

static bool is_in_handler(const struct doubt *doubt, const GArray *truth)
{
    return truth->len > doubt->depth &&
           !g_array_index(truth, struct shadow_frame, doubt->depth).called;
}

/* Time stands still for a doubt while a signal is handled. */
static void review_doubts(struct judge_thread *thread, uint64_t pc)
{
    const GArray *truth = thread->shadow->frames;
    bool leapt = thread->leaps != thread->shadow->leaps;
    thread->leaps = thread->shadow->leaps;
    for (GList *link = thread->doubts.head; link; link = link->next)
        ((struct doubt *)link->data)->step += is_in_handler(link->data, truth);
    for (const struct doubt *doubt; (doubt = g_queue_peek_head(&thread->doubts));) {
        if (is_in_handler(doubt, truth) || (!leapt && thread->steps - doubt->step < MAX_LEAP_STEPS))
            break;
        settle_doubt(thread, leapt && foresaw_leap(doubt, truth, pc) ? RIGHT : WRONG);
    }
}

static void judge_skewed(struct judge_thread *thread, const struct unwind_input *input, bool leapt)
{
    const GArray *frames = thread->shadow->frames;
    for (size_t i = 0; i < MAX_SKEW; i++)
        thread->recent[i].least_depth = leapt ? 0 : MIN(thread->recent[i].least_depth, frames->len);

    uint64_t skew = 1 + (thread->steps * UINT64_C(0x9e3779b97f4a7c15) >> 40) % MAX_SKEW;
    if (skew <= thread->steps) {
        const struct moment *then = &thread->recent[(thread->steps - skew) % MAX_SKEW];
        /* A recording holds the stack from sp up, and nothing else. */
        struct unwind_input sample = *input;
        sample.registers.pc = then->pc;
        sample.skewed = true;
        sample.region_count = 1;
        judge_sample(thread, &sample, then->frames,
                     then->least_depth >= then->frames->len ? SKEWED : SKEWED_RETURNED);
    }
    struct moment *now = &thread->recent[thread->steps % MAX_SKEW];
    now->pc = input->registers.pc;
    now->least_depth = frames->len;
    g_array_set_size(now->frames, 0);
    g_array_append_vals(now->frames, frames->data, frames->len);
}

void judge_instruction(struct judge_thread *thread, const struct unwind_input *input)
{
    bool leapt = thread->leaps != thread->shadow->leaps;
    review_doubts(thread, input->registers.pc);
    judge_sample(thread, input, thread->shadow->frames,
                 has_cfi(thread->judge, input) ? WITH_CFI : WITHOUT_CFI);
    if (thread->judge->skew)
        judge_skewed(thread, input, leapt);
    thread->steps++;
}

struct judge_thread *judge_thread_new(struct judge *judge)
{
    struct judge_thread *thread = g_new0(struct judge_thread, 1);
    thread->judge = judge;
    thread->shadow = shadow_new();
    thread->recent = g_new0(struct moment, MAX_SKEW);
    for (size_t i = 0; i < MAX_SKEW; i++)
        thread->recent[i].frames = g_array_new(FALSE, FALSE, sizeof(struct shadow_frame));
    return thread;
}

void judge_thread_free(struct judge_thread *thread)
{
    while (thread->doubts.length)
        settle_doubt(thread, WRONG);
    for (size_t i = 0; i < MAX_SKEW; i++)
        g_array_unref(thread->recent[i].frames);
    g_free(thread->recent);
    shadow_free(thread->shadow);
    g_free(thread);
}

void judge_print(const struct judge *judge, FILE *out)
{
    json_t *report = json_pack("{sO}", "faults", judge->faults);
    for (size_t i = 0; i < CATEGORY_COUNT; i++) {
        const json_int_t *counts = judge->counts[i];
        json_object_set_new(report, category_names[i],
                            json_pack("{sI sI sI sI sI}", "right", counts[RIGHT], "marked",
                                      counts[MARKED] + counts[ERASED] + counts[INVENTED], "erased",
                                      counts[ERASED], "invented", counts[INVENTED], "wrong",
                                      counts[WRONG]));
    }
    json_dumpf(report, out, JSON_INDENT(1));
    fputc('\n', out);
    json_decref(report);
}
