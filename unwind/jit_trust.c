#include "unwind/jit_trust.h"

#include <glib.h>
#include <stdatomic.h>

/* One stray sample in nine is too many, since stubs are the only excuse. */
#define STRAY_WEIGHT 8
#define TOLERATED_STRAYS 24
#define MAX_STRAYS 512
/*
 * Arm code seldom needs the register, and so seldom strays, and a long loop shows no record either
 * way. So an unlinked record is not forgotten in time: only linked ones outweigh it.
 */
#define UNLINKED_WEIGHT 256
#define MIN_LINKS (-16 * UNLINKED_WEIGHT)

static struct jit_votes *votes_for(struct jit_trust *trust, uint64_t address)
{
    return &trust->regions[(address >> 30) % JIT_TRUST_REGIONS];
}

/* Settled code leaves the cache line alone. */
static void add(_Atomic int16_t *votes, int change, int least, int most)
{
    int before = atomic_load_explicit(votes, memory_order_relaxed);
    int after = CLAMP(before + change, least, most);
    if (after != before)
        atomic_store_explicit(votes, (int16_t)after, memory_order_relaxed);
}

void jit_trust_vote(struct jit_trust *trust, uint64_t address, enum jit_finding finding)
{
    struct jit_votes *votes = votes_for(trust, address);
    if (finding == JIT_UNLINKED || finding == JIT_LINKED)
        add(&votes->links, finding == JIT_LINKED ? 1 : -UNLINKED_WEIGHT, MIN_LINKS, 1);
    if (finding == JIT_STRAY || finding >= JIT_DOUBTFUL)
        add(&votes->strays, finding == JIT_STRAY ? STRAY_WEIGHT : -1, 0, MAX_STRAYS);
}

bool jit_trust_allows(struct jit_trust *trust, uint64_t address, enum jit_finding finding)
{
    const struct jit_votes *votes = votes_for(trust, address);
    return finding >= JIT_DOUBTFUL && votes->strays <= TOLERATED_STRAYS &&
           votes->links >= (finding == JIT_DOUBTFUL);
}
