/* Look-ups in the sampled process as one sample shows it: its memory and its mappings. */
#pragma once

#include "unwind/unwinder.h"

/* Copies `size` bytes, which may span regions. False if any of them is unknown. */
bool target_read(const struct unwind_input *input, uint64_t address, void *buffer, size_t size);

/* Likewise for a word of 4 or 8 bytes. */
bool target_read_word(const struct unwind_input *input, uint64_t address, unsigned word_size,
                      uint64_t *value);

/* The region that holds `address`, or NULL. */
const struct memory_region *target_region(const struct unwind_input *input, uint64_t address);

/* The executable mapping that held `address` when the sample was taken, or NULL. */
const struct mapping *target_mapping(const struct unwind_input *input, uint64_t address);

static inline bool mapping_holds_at(const struct mapping *mapping, uint64_t time_ns)
{
    return mapping->from_ns <= time_ns && time_ns < mapping->until_ns;
}
