/*
 * Untrusted little-endian bytes go through a cursor. Reading past the end gives zeros and sets
 * `failed`, so a parser checks once, when it is done.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cursor {
    const uint8_t *next;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){.next = bytes, .left = size};
}

/* Passes over `size` bytes, and returns a cursor over them. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    if (size > cursor->left) {
        cursor->failed = true;
        cursor->left = 0;
        return *cursor;
    }
    struct cursor taken = {cursor->next, size, cursor->failed};
    cursor->next += size;
    cursor->left -= size;
    return taken;
}

static inline uint64_t cursor_unsigned(struct cursor *cursor, unsigned size)
{
    struct cursor bytes = cursor_take(cursor, size);
    uint64_t value = 0;
    while (bytes.left)
        value = value << 8 | bytes.next[--bytes.left];
    return value;
}

static inline int64_t cursor_signed(struct cursor *cursor, unsigned size)
{
    unsigned spare = 64 - 8 * size;
    return (int64_t)(cursor_unsigned(cursor, size) << spare) >> spare;
}

static inline uint64_t cursor_uleb128(struct cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = cursor_unsigned(cursor, 1);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor->failed = true;
    return 0;
}
