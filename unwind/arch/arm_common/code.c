#include "unwind/arch/arm_common/code.h"

#include <glib.h>
#include <string.h>

#include "unwind/target.h"

static void fill_buffer(struct code *code, uint64_t address)
{
    struct extent segment = binary_code_at(code->binary, address);

    memset(code->buffer, 0, sizeof code->buffer);
    code->buffered = (struct extent){0};
    if (segment.size == 0)
        return;

    uint64_t start = MAX(address & ~(uint64_t)(CODE_BUFFER_SIZE - 1), segment.start);
    uint64_t left = segment.size - (start - segment.start);
    code->buffered = (struct extent){start, MIN(left, CODE_BUFFER_SIZE)};
    size_t size = MIN(left, sizeof code->buffer);
    code->has_failed |= binary_read(code->binary, start, code->buffer, size) < size;
}

uint32_t code_word_unbuffered(struct code *code, uint64_t address)
{
    uint32_t word = 0;

    if (!code->binary)
        return target_read(code->input, address, &word, sizeof word) ? word : 0;
    fill_buffer(code, address);
    if (extent_holds(code->buffered, address))
        memcpy(&word, code->buffer + (address - code->buffered.start), sizeof word);
    return word;
}

void code_decode(struct code *code, struct position *position, struct instruction *instruction)
{
    memset(instruction, 0, offsetof(struct instruction, operations));
    instruction->address = position->address;
    instruction->size = 4;
    instruction->condition = CONDITION_ALWAYS;
    code->set->decode(code_word(code, position->address), position, instruction);
    position->address += instruction->size;
}

bool code_saves_link(struct code *code, uint64_t address)
{
    enum prologue_role role = code->set->role(code_word(code, address), address & 1);

    if (role != ROLE_STORES_LINK)
        return role == ROLE_SAVES_LINK && code_is_instruction(code, address);
    for (unsigned back = 4; back <= MAX_PROLOGUE_BYTES; back += 4)
        if ((role = code->set->role(code_word(code, address - back), address & 1)) != ROLE_NONE)
            break;
    return role == ROLE_MAKES_ROOM;
}

uint64_t code_find_prologue(struct code *code, uint64_t address, int direction, uint64_t reach)
{
    struct extent segment = binary_code_at(code->binary, address);
    unsigned step = code_alignment(address);
    uint64_t room =
        direction < 0 ? address - segment.start : segment.start + segment.size - address;

    for (uint64_t left = segment.size ? MIN(reach, room) / step : 0; left; left--) {
        if (code->set->role(code_word(code, address), address & 1) >= ROLE_SAVES_LINK &&
            code_saves_link(code, address))
            break;
        address += direction * (int64_t)step;
    }
    return address;
}
