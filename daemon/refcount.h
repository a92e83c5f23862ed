/* A count of references that threads share. GLib's is hidden from ThreadSanitizer. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

typedef atomic_uint refcount;

static inline void refcount_take(refcount *count)
{
    atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
}

/* Returns true if that was the last. */
static inline bool refcount_drop(refcount *count)
{
    return atomic_fetch_sub_explicit(count, 1, memory_order_acq_rel) == 1;
}
