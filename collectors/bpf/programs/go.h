/*
 * Finds the two stacks of a thread of a Go program: its goroutine's and the runtime's own.
 * Only fields whose place is fixed by Go's assembly are used, and they must point at each other.
 */
#pragma once

#include "collectors/bpf/programs/capture.h"

#define GO_M_SIZE 512
#define GO_MAX_STACK (1ULL << 30)
/* m.curg moves between releases, within these words. */
#define GO_CURG_FIRST 22
#define GO_CURG_WORDS 6

struct go_g {
    __u64 low, high, unused[4], m, saved_sp;
};

#define G_M offsetof(struct go_g, m)

struct go_search {
    const struct capturer *capturer;
    __u64 m, g0;
};

static __noinline bool go_read_stack(const struct go_search *search, __u64 address,
                                     struct go_stack *stack)
{
    struct go_g g;

    if (user_word(search->capturer, address + G_M) != search->m ||
        !user_read(search->capturer, &g, sizeof(g), address) || g.high - g.low > GO_MAX_STACK)
        return false;
    *stack = (struct go_stack){g.low, g.high, g.saved_sp};
    return true;
}

static long go_try_goroutine(__u32 index, struct go_search *search)
{
    const struct capturer *c = search->capturer;
    __u64 g = user_word(c, search->m + (GO_CURG_FIRST + index) * sizeof(__u64));

    return g != search->g0 && go_read_stack(search, g, &c->capture->goroutine);
}

/* `g` is what may be the running goroutine. Leaves the stacks empty if it is not. */
static __noinline bool go_find_stacks(const struct capturer *c, __u64 g)
{
    struct capture *capture = c->capture;
    struct go_search search = {.capturer = c, .m = user_word(c, g + G_M)};

    search.g0 = user_word(c, search.m);
    if (!search.g0 || !go_read_stack(&search, search.g0, &capture->go_system))
        return false;
    /* Without cgo there is no C library, and the thread pointer says nothing of the stack. */
    if (!capture->thread_top || within(capture->thread_top, search.m, GO_M_SIZE))
        capture->thread_top = capture->go_system.high;
    bpf_loop(GO_CURG_WORDS, go_try_goroutine, &search, 0);
    return true;
}
