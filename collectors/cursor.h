/*
 * Reads outside bytes within bounds. A read past the end yields zeros and marks the cursor as
 * failed, so a parser checks once, at its end.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *next, *end;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){bytes, (const uint8_t *)bytes + size, false};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return cursor->end - cursor->next;
}

/* Returns `count` items of `size` bytes each, or NULL. */
static inline const void *cursor_take(struct cursor *cursor, uint64_t count, size_t size)
{
    uint64_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > cursor_left(cursor)) {
        cursor->failed = true;
        cursor->next = cursor->end;
        return NULL;
    }
    cursor->next += total;
    return cursor->next - total;
}

static inline void cursor_copy(struct cursor *cursor, void *destination, size_t size)
{
    const void *source = cursor_take(cursor, 1, size);
    if (source)
        memcpy(destination, source, size);
    else
        memset(destination, 0, size);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    uint32_t value;
    cursor_copy(cursor, &value, sizeof value);
    return value;
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
    uint64_t value;
    cursor_copy(cursor, &value, sizeof value);
    return value;
}

/* Returns the text up to the next NUL, or "" if there is no NUL. */
static inline const char *cursor_string(struct cursor *cursor)
{
    size_t length = strnlen((const char *)cursor->next, cursor_left(cursor));
    const char *text = cursor_take(cursor, length + 1, 1);
    return text ? text : "";
}

/* Takes the next `size` bytes as a cursor of their own, which is empty if they are not there. */
static inline struct cursor cursor_part(struct cursor *cursor, uint64_t size)
{
    const void *bytes = cursor_take(cursor, size, 1);
    return bytes ? cursor_over(bytes, size) : cursor_over(cursor->end, 0);
}
