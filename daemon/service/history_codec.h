/*
 * The blobs of history: variable-length integers, compressed with a checksum.
 *
 * A segment's stacks live in a dictionary, which is a profile without windows. Each window stores
 * what it added to the dictionary, and its counts by the dictionary's ids.
 */
#pragma once

#include "proto/profile.h"

/* What `dictionary` has gained since it had `before`; NULL if nothing. */
GBytes *additions_encode(const struct profile *dictionary, const struct profile_sizes *before);
/* On damage, returns false with the entries before it added. */
bool additions_decode(const void *blob, size_t size, struct profile *dictionary);

/* Sorts `entries`, an array of struct profile_entry. */
GBytes *counts_encode(GArray *entries);
/* Replaces `entries`. Every stack is below `stack_limit`, or it returns false. */
bool counts_decode(const void *blob, size_t size, uint32_t stack_limit, GArray *entries);
