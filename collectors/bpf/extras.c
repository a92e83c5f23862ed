#include "collectors/bpf/extras.h"

#include <string.h>

#include "collectors/bpf/payload.h"

bool extras_add(struct extras *extras, const void *payload, size_t size)
{
    uint32_t head;

    if (size < sizeof(head))
        return false;
    memcpy(&head, payload, sizeof(head));
    if (head & PAYLOAD_FIRST)
        extras->count = 0;
    else if (extras->count == 0 || extras->count == EXTRAS_MAX_PAYLOADS)
        return false;
    extras->payloads[extras->count].bytes = (const uint8_t *)payload + sizeof(head);
    extras->payloads[extras->count++].size = size - sizeof(head);
    return head & PAYLOAD_FIRST;
}

static void apply_piece(const struct piece *piece, struct sample *sample)
{
    const void *data = piece + 1;

    switch (piece->type) {
    case PIECE_MEMORY:
        if ((piece->size || sample->region_count == 0) && sample->region_count < SAMPLE_MAX_REGIONS)
            sample->regions[sample->region_count++] =
                (struct sample_region){.start = piece->value, .size = piece->size, .bytes = data};
        break;
    case PIECE_REGISTERS_32:
    case PIECE_REGISTERS_64:
        sample->abi = piece->type == PIECE_REGISTERS_32 ? SAMPLE_ABI_32 : SAMPLE_ABI_64;
        sample->register_mask = piece->value;
        sample->registers = data;
        break;
    default:
        break;
    }
}

static void apply_payload(const uint8_t *bytes, size_t size, struct sample *sample)
{
    while (size >= sizeof(struct piece)) {
        const struct piece *piece = (const struct piece *)bytes;

        if (piece->size > size - sizeof(*piece))
            return;
        apply_piece(piece, sample);
        bytes += sizeof(*piece) + piece->size;
        size -= sizeof(*piece) + piece->size;
    }
}

void extras_apply(struct extras *extras, struct sample *sample)
{
    sample->abi = SAMPLE_ABI_NONE;
    sample->skewed = false;
    sample->register_mask = 0;
    sample->region_count = 0;
    for (size_t i = 0; i < extras->count; i++)
        apply_payload(extras->payloads[i].bytes, extras->payloads[i].size, sample);
    extras->count = 0;
}
