#include "collectors/bpf/extras.h"

#include "collectors/bpf/pieces.h"

bool extras_add(struct extras *extras, const void *payload, size_t size)
{
    uint32_t head = payload_head(payload);

    /* A sample is written within one interrupt, so nothing comes between its payloads. */
    if (head & (PAYLOAD_FIRST | PAYLOAD_WAIT))
        extras->count = 0;
    else if (extras->count == 0 || extras->count == EXTRAS_MAX_PAYLOADS)
        return false;
    if (head & PAYLOAD_WAIT)
        return false;
    extras->payloads[extras->count].bytes = (const uint8_t *)payload + PAYLOAD_HEAD_SIZE;
    extras->payloads[extras->count++].size = size - PAYLOAD_HEAD_SIZE;
    return head & PAYLOAD_FIRST;
}

void extras_apply(struct extras *extras, struct sample *sample)
{
    pieces_begin(sample);
    for (size_t i = 0; i < extras->count; i++)
        pieces_apply(extras->payloads[i].bytes, extras->payloads[i].size, sample);
    extras->count = 0;
}
