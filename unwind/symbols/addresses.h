/* Sorted arrays of addresses, which is how a batch is named. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

static inline int address_compare(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

/* Returns how many are left. */
static inline size_t addresses_sort_unique(uint64_t *addresses, size_t count)
{
    size_t kept = 0;

    if (count > 1)
        qsort(addresses, count, sizeof *addresses, address_compare);
    for (size_t i = 0; i < count; i++) {
        if (kept == 0 || addresses[i] != addresses[kept - 1])
            addresses[kept++] = addresses[i];
    }
    return kept;
}

/* The index of the first of the ascending `addresses` that is not below `address`. */
static inline size_t address_lower_bound(const uint64_t *addresses, size_t count, uint64_t address)
{
    const uint64_t *base = addresses;

    if (count == 0)
        return 0;
    for (; count > 1; count -= count / 2)
        base = base[count / 2] < address ? base + count / 2 : base;
    return (size_t)(base - addresses) + (*base < address);
}
