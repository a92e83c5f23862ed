#include "tests/oracle/shadow.h"

/* Programs under test keep their frames smaller than this, and their stacks further apart. */
#define SAME_STACK_BYTES (128 * 1024)

static GArray *frames_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct shadow_frame));
}

struct shadow *shadow_new(void)
{
    struct shadow *shadow = g_new0(struct shadow, 1);
    shadow->frames = frames_new();
    shadow->sleeping = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    return shadow;
}

void shadow_free(struct shadow *shadow)
{
    g_array_unref(shadow->frames);
    g_ptr_array_unref(shadow->sleeping);
    g_free(shadow);
}

void shadow_push(struct shadow *shadow, struct shadow_frame frame)
{
    g_array_append_val(shadow->frames, frame);
    shadow->leaps += !frame.called;
}

static bool is_near(const struct shadow_frame *frame, uint64_t sp)
{
    return frame->sp - sp + SAME_STACK_BYTES < 2 * SAME_STACK_BYTES;
}

static bool pop_if_resumed(GArray *frames, uint64_t pc, uint64_t sp)
{
    const struct shadow_frame *top =
        frames->len ? &g_array_index(frames, struct shadow_frame, frames->len - 1) : NULL;
    if (!top || top->pc != pc || top->sp != sp)
        return false;
    g_array_set_size(frames, frames->len - 1);
    return true;
}

static void switch_stacks(struct shadow *shadow, uint64_t pc, uint64_t sp,
                          struct shadow_frame planted)
{
    g_ptr_array_add(shadow->sleeping, shadow->frames);
    for (guint i = shadow->sleeping->len; i--;) {
        if (pop_if_resumed(shadow->sleeping->pdata[i], pc, sp)) {
            shadow->frames = g_ptr_array_steal_index(shadow->sleeping, i);
            return;
        }
    }
    shadow->frames = frames_new();
    shadow_push(shadow, planted);
}

void shadow_jump(struct shadow *shadow, uint64_t pc, uint64_t sp, struct shadow_frame planted)
{
    GArray *frames = shadow->frames;
    if (!frames->len || pop_if_resumed(frames, pc, sp))
        return;
    bool same_stack = false, leaves_frames = false;
    guint kept = frames->len;
    for (guint i = frames->len; i--;) {
        const struct shadow_frame *frame = &g_array_index(frames, struct shadow_frame, i);
        same_stack |= is_near(frame, sp);
        /* With a link register, a tail call has the very sp of the last call, and leaves nothing.
         */
        leaves_frames |= is_near(frame, sp) && frame->sp < sp;
        if (is_near(frame, sp) && frame->sp <= sp)
            kept = i;
    }
    if (!same_stack)
        switch_stacks(shadow, pc, sp, planted);
    else if (leaves_frames)
        g_array_set_size(frames, kept);
    shadow->leaps += !same_stack || leaves_frames;
}
