/* The Thumb-2 instruction set. Groups are those of the Armv7-A manual, chapter A6. */
#include "unwind/arch/arm/decode.h"

enum data_opcode {
    DATA_ORR = 2, /* mov, when its first operand is pc */
    DATA_ORN = 3, /* mvn, likewise */
    DATA_ADD = 8,
    DATA_SUB = 13,
};

static void emit_word_transfer(struct instruction *instruction, bool is_load, unsigned reg,
                               unsigned base, uint32_t words)
{
    struct transfer transfer = {.count = 1,
                                .registers = {reg},
                                .base = base,
                                .offset = (int32_t)words * 4,
                                .is_load = is_load};

    arm_emit_transfer(instruction, &transfer);
}

static void decode_narrow_arithmetic(uint32_t half, struct instruction *instruction)
{
    unsigned low = bits(half, 2, 0), middle = bits(half, 5, 3), high = bits(half, 10, 8);
    int32_t small = (int32_t)bits(half, 8, 6), byte = (int32_t)bits(half, 7, 0);

    if (half == 0) /* a valid move, but only ever met as data */
        instruction->control = CONTROL_STOP;
    else if (bits(half, 13, 10) == 7)
        emit(instruction, OPERATION_SET, low, middle, bit(half, 9) ? -small : small);
    else if (!bit(half, 13))
        arm_emit_overwrite(instruction, low);
    else if (bits(half, 12, 11) == 0)
        emit(instruction, OPERATION_SET, high, NO_REGISTER, byte);
    else if (bits(half, 12, 11) == 1)
        instruction->case_count = byte + 1;
    else
        emit(instruction, OPERATION_SET, high, high, bit(half, 11) ? -byte : byte);
}

static void decode_narrow_special(uint32_t half, struct instruction *instruction)
{
    unsigned opcode = bits(half, 9, 8);
    unsigned rd = bit(half, 7) << 3 | bits(half, 2, 0), rm = bits(half, 6, 3);

    if (half == 0x46c0)
        instruction->control = CONTROL_PADDING;
    else if (half == 0x4778) /* bx pc goes on in Arm mode */
        emit_jump(instruction, 3);
    else if (opcode == 0)
        arm_emit_compute(instruction, OPERATION_ADD, rd, rd, (int32_t)rm);
    else if (opcode == 2)
        arm_emit_compute(instruction, OPERATION_SET, rd, rm, 0);
    else if (opcode == 3 && bit(half, 7))
        instruction->control = CONTROL_CALL;
    else if (opcode == 3)
        arm_emit_compute(instruction, OPERATION_SET, ARM_PC, rm, 0);
}

static void decode_narrow_miscellaneous(uint32_t half, struct position *position,
                                        struct instruction *instruction)
{
    unsigned opcode = bits(half, 11, 8), list = bits(half, 7, 0);

    if (opcode == 0) {
        emit(instruction, OPERATION_SET, ARM_SP, ARM_SP,
             (int32_t)bits(half, 6, 0) * (bit(half, 7) ? -4 : 4));
    } else if ((opcode & 5) == 1) { /* cbz, cbnz */
        emit_jump(instruction, 4 + (bit(half, 9) << 6 | bits(half, 7, 3) << 1));
        instruction->condition = CONDITION_OTHER;
    } else if ((opcode & 7) == 2) {
        arm_emit_overwrite(instruction, bits(half, 2, 0));
    } else if (opcode == 4 || opcode == 5) {
        arm_decode_multiple(0xe92d0000 | bit(half, 8) << ARM_LR | list, instruction);
    } else if (opcode == 12 || opcode == 13) {
        arm_decode_multiple(0xe8bd0000 | bit(half, 8) << ARM_PC | list, instruction);
    } else if (opcode != 15) {
        instruction->control = CONTROL_STOP;
    } else if (bits(half, 3, 0)) {
        position->if_then = list;
    } else if (list == 0) {
        instruction->control = CONTROL_PADDING;
    }
}

static void decode_narrow_branch(uint32_t half, struct instruction *instruction)
{
    unsigned condition = bits(half, 11, 8);

    if (condition == 15) {
        instruction->control = CONTROL_SYSTEM_CALL;
    } else if (condition == 14) {
        instruction->control = CONTROL_STOP;
    } else {
        emit_jump(instruction, 4 + sign_extend(half << 1, 9));
        instruction->condition = condition;
    }
}

static void decode_narrow(uint32_t half, struct position *position, struct instruction *instruction)
{
    unsigned group = bits(half, 15, 12), low = bits(half, 2, 0), high = bits(half, 10, 8);
    unsigned byte = bits(half, 7, 0);
    bool is_load = bit(half, 11);

    if (group < 4)
        decode_narrow_arithmetic(half, instruction);
    else if (group == 4 && is_load)
        emit_word_transfer(instruction, true, high, ARM_PC, byte);
    else if (group == 4 && bit(half, 10))
        decode_narrow_special(half, instruction);
    else if (group == 4) /* all but tst, cmp and cmn have a result */
        instruction->overwritten = (uint32_t)!bit(0x0d00, bits(half, 9, 6)) << low;
    else if (group == 5)
        instruction->overwritten = (uint32_t)(bits(half, 11, 9) >= 3) << low;
    else if (group == 6)
        emit_word_transfer(instruction, is_load, low, bits(half, 5, 3), bits(half, 10, 6));
    else if (group <= 8)
        instruction->overwritten = (uint32_t)is_load << low;
    else if (group == 9)
        emit_word_transfer(instruction, is_load, high, ARM_SP, byte);
    else if (group == 10)
        arm_emit_compute(instruction, OPERATION_SET, high, is_load ? ARM_SP : ARM_PC,
                         (int32_t)byte * 4);
    else if (group == 11)
        decode_narrow_miscellaneous(half, position, instruction);
    else if (group == 12)
        arm_decode_multiple(0xe8a00000 | is_load << 20 | high << 16 | byte, instruction);
    else if (group == 13)
        decode_narrow_branch(half, instruction);
    else
        emit_jump(instruction, 4 + sign_extend(half << 1, 12));
}

static void decode_pair_or_exclusive(uint32_t word, struct instruction *instruction)
{
    struct transfer transfer = {
        .count = 2,
        .registers = {bits(word, 15, 12), bits(word, 11, 8)},
        .base = bits(word, 19, 16),
        .is_load = bit(word, 20),
    };

    if (bit(word, 24) || bit(word, 21)) {
        transfer_set_indexing(&transfer, bits(word, 7, 0) * 4, bit(word, 24), bit(word, 23),
                              bit(word, 21));
        arm_emit_transfer(instruction, &transfer);
    } else if ((word & 0xfff0ffe0) == 0xe8d0f000) { /* tbb, tbh */
        instruction->control = transfer.base == ARM_PC ? CONTROL_TABLE : CONTROL_INDIRECT;
        instruction->target = instruction->address + 4;
        instruction->table_entry_size = 1 + bit(word, 4);
    } else if (transfer.is_load) {
        instruction->overwritten = 1U << transfer.registers[0] | 1U << transfer.registers[1];
    } else {
        instruction->overwritten = 1U << (bit(word, 23) ? bits(word, 3, 0) : bits(word, 11, 8));
    }
}

static void decode_data_register(uint32_t word, struct instruction *instruction)
{
    unsigned opcode = bits(word, 24, 21), rn = bits(word, 19, 16), rd = bits(word, 11, 8);
    unsigned rm = bits(word, 3, 0);
    bool unshifted = (word & 0x70f0) == 0;

    if (rd == ARM_PC) /* a comparison */
        return;
    if (unshifted && opcode == DATA_ORR && rn == ARM_PC)
        arm_emit_compute(instruction, OPERATION_SET, rd, rm, 0);
    else if (unshifted && (opcode == DATA_ADD || opcode == DATA_SUB))
        arm_emit_compute(instruction, opcode == DATA_ADD ? OPERATION_ADD : OPERATION_SUBTRACT, rd,
                         rn, (int32_t)rm);
    else
        arm_emit_overwrite(instruction, rd);
}

static uint32_t immediate_field(uint32_t word)
{
    return bit(word, 26) << 11 | bits(word, 14, 12) << 8 | bits(word, 7, 0);
}

static void decode_data_immediate(uint32_t word, struct instruction *instruction)
{
    static const uint32_t repeats[] = {1, 0x00010001, 0x01000100, 0x01010101};
    unsigned opcode = bits(word, 24, 21), rn = bits(word, 19, 16), rd = bits(word, 11, 8);
    uint32_t field = immediate_field(word);
    uint32_t value = field < 0x400 ? bits(field, 7, 0) * repeats[field >> 8]
                                   : (0x80 | bits(field, 6, 0)) << (32 - (field >> 7));

    if (rd == ARM_PC)
        instruction->case_count = opcode == DATA_SUB ? value + 1 : 0;
    else if (opcode == DATA_ADD || opcode == DATA_SUB)
        arm_emit_compute(instruction, OPERATION_SET, rd, rn,
                         (int32_t)(opcode == DATA_ADD ? value : -value));
    else if (rn == ARM_PC && (opcode == DATA_ORR || opcode == DATA_ORN))
        emit(instruction, OPERATION_SET, rd, NO_REGISTER,
             (int32_t)(opcode == DATA_ORR ? value : ~value));
    else
        arm_emit_overwrite(instruction, rd);
}

static void decode_plain_immediate(uint32_t word, struct instruction *instruction)
{
    unsigned opcode = bits(word, 24, 20), rn = bits(word, 19, 16), rd = bits(word, 11, 8);
    int32_t value = (int32_t)immediate_field(word), wide = (int32_t)rn << 12 | value;

    if (opcode == 0 || opcode == 10) /* addw, subw */
        arm_emit_compute(instruction, OPERATION_SET, rd, rn, opcode ? -value : value);
    else if (opcode == 4) /* movw */
        arm_emit_compute(instruction, OPERATION_SET, rd, NO_REGISTER, wide);
    else if (opcode == 12) /* movt */
        arm_emit_compute(instruction, OPERATION_SET_UPPER, rd, rd, wide);
    else
        arm_emit_overwrite(instruction, rd);
}

static void decode_wide_branch(uint32_t word, struct instruction *instruction)
{
    uint32_t sign = bit(word, 26), j1 = bit(word, 13), j2 = bit(word, 11);
    uint32_t low = bits(word, 10, 0) << 1;
    uint32_t far = sign << 12 | (j1 == sign) << 11 | (j2 == sign) << 10 | bits(word, 25, 16);
    int32_t distance = 4 + sign_extend(far << 12 | low, 25);

    if (bit(word, 14)) { /* blx goes into Arm code, counting from a whole word */
        emit_call(instruction,
                  distance - (bit(word, 12) ? 0 : (int32_t)(instruction->address % 4)));
    } else if (bit(word, 12)) {
        emit_jump(instruction, distance);
    } else if (bits(word, 25, 23) != 7) {
        uint32_t high = sign << 8 | j2 << 7 | j1 << 6 | bits(word, 21, 16);
        emit_jump(instruction, 4 + sign_extend(high << 12 | low, 21));
        instruction->condition = bits(word, 25, 22);
    } else if (sign) { /* udf.w */
        instruction->control = CONTROL_STOP;
    } else if (word == 0xf3af8000) {
        instruction->control = CONTROL_PADDING;
    }
}

static void decode_wide_transfer(uint32_t word, struct instruction *instruction)
{
    struct transfer transfer = {
        .count = 1,
        .registers = {bits(word, 15, 12)},
        .base = bits(word, 19, 16),
        .is_load = bit(word, 20),
        .is_partial = bits(word, 22, 21) != 2,
    };

    if (bit(word, 23) || transfer.base == ARM_PC) {
        transfer_set_indexing(&transfer, bits(word, 11, 0), true, bit(word, 23), false);
    } else if (bit(word, 11)) {
        transfer_set_indexing(&transfer, bits(word, 7, 0), bit(word, 10), bit(word, 9),
                              bit(word, 8));
    } else { /* indexed by a register; a partial load of pc is a prefetch */
        if (transfer.is_load && !(transfer.is_partial && transfer.registers[0] == ARM_PC))
            arm_emit_overwrite(instruction, transfer.registers[0]);
        return;
    }
    arm_emit_transfer(instruction, &transfer);
}

static void decode_wide(uint32_t word, struct instruction *instruction)
{
    unsigned group = bits(word, 28, 25);

    if (group == 4 && bit(word, 22))
        decode_pair_or_exclusive(word, instruction);
    else if (group == 4)
        arm_decode_multiple(word, instruction);
    else if (group == 5)
        decode_data_register(word, instruction);
    else if ((group & 6) == 6)
        arm_decode_coprocessor(word, instruction);
    else if (group < 12 && bit(word, 15))
        decode_wide_branch(word, instruction);
    else if (group < 12 && bit(word, 25))
        decode_plain_immediate(word, instruction);
    else if (group < 12)
        decode_data_immediate(word, instruction);
    else if (group == 12 && bit(word, 24) && !bit(word, 20))
        arm_decode_vector_transfer(word, instruction);
    else if (group == 12)
        decode_wide_transfer(word, instruction);
    else /* long multiplies have a second result */
        instruction->overwritten = 1U << bits(word, 11, 8) | (uint32_t)(bits(word, 24, 23) == 3)
                                                                 << bits(word, 15, 12);
}

void thumb_decode(uint32_t word, struct position *position, struct instruction *instruction)
{
    unsigned state = position->if_then;

    if (state) {
        instruction->condition = state >> 4;
        position->if_then = state & 7 ? (state & 0xe0) | (state << 1 & 0x1f) : 0;
    }
    if (bits(word, 15, 11) > 0x1c) {
        decode_wide(word << 16 | word >> 16, instruction);
    } else {
        instruction->size = 2;
        decode_narrow(bits(word, 15, 0), position, instruction);
    }
}
