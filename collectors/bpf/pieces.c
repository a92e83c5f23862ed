#include "collectors/bpf/pieces.h"

#include "collectors/cursor.h"

void pieces_begin(struct sample *sample)
{
    sample->abi = SAMPLE_ABI_NONE;
    sample->skewed = false;
    sample->register_mask = 0;
    sample->region_count = 0;
}

static void add_region(struct sample *sample, const struct piece *piece, const void *bytes)
{
    if ((piece->size || sample->region_count == 0) && sample->region_count < SAMPLE_MAX_REGIONS)
        sample->regions[sample->region_count++] =
            (struct sample_region){.start = piece->value, .size = piece->size, .bytes = bytes};
}

const struct wait *pieces_apply(const void *pieces, size_t size, struct sample *sample)
{
    struct cursor cursor = cursor_over(pieces, size);
    const struct wait *wait = NULL;
    const struct piece *piece;
    const void *data;

    while ((piece = cursor_take(&cursor, 1, sizeof(*piece))) &&
           (data = cursor_take(&cursor, 1, piece->size))) {
        switch ((enum piece_type)piece->type) {
        case PIECE_MEMORY:
            add_region(sample, piece, data);
            break;
        case PIECE_REGISTERS_32:
        case PIECE_REGISTERS_64:
            sample->abi = piece->type == PIECE_REGISTERS_32 ? SAMPLE_ABI_32 : SAMPLE_ABI_64;
            sample->register_mask = piece->value;
            sample->registers = data;
            break;
        case PIECE_KERNEL_CHAIN:
            sample->kernel_chain = data;
            sample->kernel_depth = piece->size / sizeof(uint64_t);
            sample->kernel_cut = sample->kernel_depth == WAIT_KERNEL_FRAMES;
            break;
        case PIECE_WAIT:
            sample->time_ns = piece->value;
            wait = data;
            break;
        }
    }
    return wait;
}
