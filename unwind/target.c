#include "unwind/target.h"

#include "unwind/bisect.h"

#include <glib.h>
#include <string.h>

const struct memory_region *target_region(const struct unwind_input *input, uint64_t address)
{
    for (size_t i = 0; i < input->region_count; i++)
        if (address - input->regions[i].start < input->regions[i].size)
            return &input->regions[i];
    return NULL;
}

bool target_read(const struct unwind_input *input, uint64_t address, void *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        const struct memory_region *region = target_region(input, address + done);
        if (!region)
            return false;
        size_t offset = address + done - region->start;
        size_t count = MIN(size - done, region->size - offset);
        memcpy((uint8_t *)buffer + done, region->bytes + offset, count);
        done += count;
    }
    return true;
}

bool target_read_word(const struct unwind_input *input, uint64_t address, unsigned word_size,
                      uint64_t *value)
{
    const struct memory_region *region = target_region(input, address);
    uint64_t word = 0;
    if (region && word_size == sizeof(word) &&
        region->size - (address - region->start) >= word_size)
        memcpy(&word, region->bytes + (address - region->start), sizeof(word));
    else if (!region || !target_read(input, address, &word, word_size))
        return false;
    *value = GUINT64_FROM_LE(word);
    return true;
}

const struct mapping *target_mapping(const struct unwind_input *input, uint64_t address)
{
    const struct mapping *mappings = input->space->mappings;
    size_t below = COUNT_LEADING(i, input->space->count, mappings[i].start <= address);
    while (below--) {
        const struct mapping *mapping = &mappings[below];
        /* Mappings that hold at one time do not overlap, so none further down can match. */
        if (mapping_holds_at(mapping, input->time_ns))
            return address < mapping->end ? mapping : NULL;
    }
    return NULL;
}
