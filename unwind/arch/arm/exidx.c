#include "unwind/arch/arm/exidx.h"

#include <elf.h>
#include <glib.h>

#include "unwind/arch/arm/decode.h"
#include "unwind/arch/arm_common/model.h"
#include "unwind/bisect.h"
#include "unwind/cursor.h"

#define ENTRY_SIZE 8
#define CANT_UNWIND 1
#define MAX_EXTRA_WORDS 15
#define FINISH 0xb0

/* The opcodes undo the prologue, so they run on the model as the epilogue that they spell. */
static bool decode_opcode(struct cursor *opcodes, struct instruction *step)
{
    unsigned first = cursor_unsigned(opcodes, 1), low = bits(first, 3, 0);
    uint32_t popped = 0, skipped = 0;

    if (first < 0x80) {
        skipped = (bits(first, 5, 0) + 1) * (bit(first, 6) ? -4U : 4);
    } else if (first < 0x90) {
        popped = (low << 8 | cursor_unsigned(opcodes, 1)) << 4;
    } else if (first < 0xa0 && low != ARM_SP && low != ARM_PC) {
        emit(step, OPERATION_SET, ARM_SP, low, 0);
    } else if (first >= 0xa0 && first < 0xb0) {
        popped = ((2U << bits(first, 2, 0)) - 1) << 4 | (uint32_t)bit(first, 3) << ARM_LR;
    } else if (first == 0xb1) {
        popped = cursor_unsigned(opcodes, 1) & 0xf;
    } else if (first == 0xb2) {
        skipped = 0x204 + 4 * cursor_uleb128(opcodes);
    } else if (first == 0xb3 || first == 0xc8 || first == 0xc9) { /* floating-point registers */
        skipped = 8 * (cursor_unsigned(opcodes, 1) % 16 + 1) + (first == 0xb3 ? 4 : 0);
    } else if (first >> 3 == 0xb8 >> 3 || first >> 3 == 0xd0 >> 3) {
        skipped = 8 * (bits(first, 2, 0) + 1) + (first < 0xd0 ? 4 : 0);
    }

    if (popped)
        arm_decode_multiple(0xe8bd0000 | popped, step);
    if (skipped)
        emit(step, OPERATION_SET, ARM_SP, ARM_SP, (int32_t)skipped);
    return step->operation_count && !opcodes->failed;
}

bool exidx_interpret(const uint8_t *opcodes, size_t count, struct rule *rule)
{
    struct cursor cursor = {.next = opcodes, .left = count};
    struct location pc = location_unknown();
    struct model model;

    model_init(&model);
    while (cursor.left && *cursor.next != FINISH) {
        struct instruction step = {0};

        if (!decode_opcode(&cursor, &step))
            return false;
        model_execute(&model, &arm_instruction_set, &step);
        if (step.control == CONTROL_RETURN)
            pc = model.value[PC_REGISTER];
    }
    model_undone_frame(&model, &arm_instruction_set,
                       pc.kind == LOCATION_UNKNOWN ? model.value[ARM_LR] : pc, rule);
    rule->source = SOURCE_EXIDX;
    return rule->cfa.kind != LOCATION_UNKNOWN && rule->pc.kind != LOCATION_UNKNOWN;
}

static bool read_word(struct binary *binary, uint32_t address, uint32_t *word)
{
    return binary_read(binary, address, word, sizeof *word) == sizeof *word;
}

static uint32_t follow_offset(uint32_t place, uint32_t word)
{
    return place + sign_extend(word, 31);
}

static bool begins_by(struct binary *binary, uint32_t entry, uint32_t address)
{
    uint32_t word;

    return read_word(binary, entry, &word) && (follow_offset(entry, word) & ~1U) <= address;
}

/* An entry holds until the next begins. Returns the address of its second word. */
static bool find_entry(struct binary *binary, uint32_t address, uint32_t *place)
{
    struct extent table = binary_segment(binary, PT_ARM_EXIDX);
    size_t count = COUNT_LEADING(i, (uint32_t)table.size / ENTRY_SIZE,
                                 begins_by(binary, table.start + i * ENTRY_SIZE, address));

    *place = table.start + count * ENTRY_SIZE - 4;
    return count > 0;
}

bool exidx_rule(struct binary *binary, struct code_site site, struct rule *rule)
{
    uint32_t place, words[1 + MAX_EXTRA_WORDS];

    if (!find_entry(binary, code_site_inside(site), &place) || !read_word(binary, place, words) ||
        words[0] == CANT_UNWIND)
        return false;
    if (!bit(words[0], 31)) {
        place = follow_offset(place, words[0]);
        if (!read_word(binary, place, words))
            return false;
    }

    /* After a personality routine's address, GCC and Clang put a count and the same opcodes. */
    bool has_routine = !bit(words[0], 31);
    if (has_routine && !read_word(binary, place += 4, words))
        return false;
    size_t header = has_routine || bits(words[0], 27, 24) == 0 ? 1 : 2;
    size_t extra = has_routine ? words[0] >> 24 : header == 2 ? bits(words[0], 23, 16) : 0;
    if (extra > MAX_EXTRA_WORDS || binary_read(binary, place + 4, words + 1, 4 * extra) < 4 * extra)
        return false;

    for (size_t i = 0; i <= extra; i++)
        words[i] = GUINT32_TO_BE(words[i]);
    /* A function that cannot throw may claim to have no frame, but one that has called has one. */
    return exidx_interpret((const uint8_t *)words + header, 4 * (extra + 1) - header, rule) &&
           rule->pc.kind == LOCATION_MEMORY;
}
