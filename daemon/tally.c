#include "daemon/tally.h"

#include <string.h>

#include "daemon/sample_input.h"
#include "daemon/witness.h"

struct tally *tally_new(struct dso_cache *cache)
{
    struct tally *tally = g_new0(struct tally, 1);
    tally->unwinder = unwinder_new(cache);
    tally->counts = counts_new();
    return tally;
}

void tally_free(struct tally *tally)
{
    if (!tally)
        return;
    unwinder_free(tally->unwinder);
    counts_free(tally->counts);
    g_free(tally);
}

static struct frame_run kernel_frames(const struct sample *sample, struct frame *frames)
{
    size_t depth = sample->kernel_depth;
    /* All but the first are return addresses, which may lie just past their function. */
    for (size_t i = 0; i < depth; i++)
        frames[i] = (struct frame){&kernel_code, sample->kernel_chain[i] - (i > 0)};
    return (struct frame_run){frames, depth};
}

static void count(struct tally *tally, const struct image *image, const struct sample *sample)
{
    const struct unwind_result *result = &tally->result;
    struct counted_stack stack = {
        .identity = image_identity(image, sample->time_ns),
        .verdict = result->verdict,
        .kind = sample->kind,
        .jit_time_ns = result->has_jit ? sample->time_ns | (JIT_TIME_STEP_NS - 1) : 0,
        .samples = 1,
        .period = sample->period,
    };
    const char *thread = sample->tid == sample->pid
                             ? stack.identity->comm
                             : image_thread_name(image, sample->tid, sample->time_ns);
    memcpy(stack.thread, thread, sizeof stack.thread);
    struct frame_run callers = {0};
    if (result->count > 0) {
        stack.has_leaf = true;
        stack.leaf = result->frames[0];
        callers = (struct frame_run){result->frames + 1, result->count - 1};
    }
    struct frame kernel[SAMPLE_MAX_KERNEL_FRAMES];
    tally->totals.stored_frames +=
        counts_add(tally->counts, &stack, callers, kernel_frames(sample, kernel));
}

/* Inside exec, the registers point at code and a stack that are both gone. */
static bool is_between_programs(const struct sample *sample, const struct unwind_result *result)
{
    return sample->in_kernel && sample->regions[0].size == 0 && result->count == 0 &&
           result->verdict == VERDICT_UNMAPPED;
}

bool tally_try(struct tally *tally, const struct image *image, const struct sample *sample)
{
    bool has_user_state = sample_has_user_state(sample);
    if (has_user_state) {
        sample_to_input(sample, tally->regions, &tally->input);
        tally->input.space = &image->space;
        unwinder_walk(tally->unwinder, &tally->input, &tally->result);
        if (tally->result.needs_load)
            return false;
        has_user_state = !is_between_programs(sample, &tally->result);
    }
    if (!has_user_state)
        tally->result = (struct unwind_result){.verdict = VERDICT_WHOLE};
    if (sample->kernel_cut && tally->result.verdict == VERDICT_WHOLE)
        tally->result.verdict = VERDICT_TOO_DEEP;
    count(tally, image, sample);

    /* Only names can tell for sure that a task is in exec or exit, so these totals estimate it. */
    bool whole = tally->result.verdict == VERDICT_WHOLE;
    bool kernel_only =
        !has_user_state || (!whole && sample->in_kernel && sample->regions[0].size == 0);
    tally->totals.samples++;
    tally->totals.kernel_only += kernel_only;
    tally->totals.incomplete += !whole && !kernel_only;
    if (!kernel_only)
        witness_see(tally->unwinder, &tally->input, &tally->result);
    return true;
}

void tally_add(struct tally *tally, const struct image *image, const struct sample *sample)
{
    while (!tally_try(tally, image, sample)) {
        unwinder_leave(tally->unwinder);
        dso_load(tally->result.needs_load);
        unwinder_enter(tally->unwinder);
    }
}

struct counts *tally_take_counts(struct tally *tally)
{
    struct counts *taken = tally->counts;
    tally->counts = counts_new();
    return taken;
}
