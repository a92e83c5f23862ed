/* The A32 instruction set. Groups are those of the Armv7-A manual, chapter A5. */
#include "unwind/arch/arm/decode.h"

enum data_opcode {
    DATA_SUB = 2,
    DATA_ADD = 4,
    DATA_TST = 8,
    DATA_CMP = 10,
    DATA_CMN = 11,
    DATA_MOV = 13,
    DATA_MVN = 15,
};

static void decode_data_immediate(uint32_t word, struct instruction *instruction)
{
    unsigned opcode = bits(word, 24, 21), rn = bits(word, 19, 16), rd = bits(word, 15, 12);
    unsigned rotation = 2 * bits(word, 11, 8);
    uint32_t value = bits(word, 7, 0) >> rotation | bits(word, 7, 0) << (-rotation & 31);
    int32_t wide = (int32_t)(rn << 12 | bits(word, 11, 0));

    if (opcode == DATA_ADD || opcode == DATA_SUB)
        arm_emit_compute(instruction, OPERATION_SET, rd, rn,
                         (int32_t)(opcode == DATA_ADD ? value : -value));
    else if (opcode == DATA_MOV || opcode == DATA_MVN)
        arm_emit_compute(instruction, OPERATION_SET, rd, NO_REGISTER,
                         (int32_t)(opcode == DATA_MOV ? value : ~value));
    else if (opcode < DATA_TST || opcode > DATA_CMN)
        arm_emit_overwrite(instruction, rd);
    else if (bit(word, 20))
        instruction->case_count = opcode == DATA_CMP ? value + 1 : 0;
    else if (opcode == DATA_TST) /* movw */
        arm_emit_compute(instruction, OPERATION_SET, rd, NO_REGISTER, wide);
    else if (opcode == DATA_CMP) /* movt */
        arm_emit_compute(instruction, OPERATION_SET_UPPER, rd, rd, wide);
    else if (word == 0xe320f000)
        instruction->control = CONTROL_PADDING;
}

static void decode_miscellaneous(uint32_t word, struct instruction *instruction)
{
    if (word == 0xe12fff1c) /* bx ip, as in veneers and lazy binding */
        instruction->control = CONTROL_TAIL_CALL;
    else if ((word & 0x0ffffff0) == 0x012fff10) /* bx */
        arm_emit_compute(instruction, OPERATION_SET, ARM_PC, bits(word, 3, 0), 0);
    else if ((word & 0x0ffffff0) == 0x012fff30)
        instruction->control = CONTROL_CALL;
    else if (bits(word, 7, 4) == 7) /* bkpt */
        instruction->control = CONTROL_STOP;
    else /* halfword multiplies have their result in another place */
        instruction->overwritten = 1U << (bit(word, 7) ? bits(word, 19, 16) : bits(word, 15, 12));
}

static void decode_data_register(uint32_t word, struct instruction *instruction)
{
    unsigned opcode = bits(word, 24, 21), rn = bits(word, 19, 16), rd = bits(word, 15, 12);
    unsigned rm = bits(word, 3, 0);
    bool unshifted = bits(word, 11, 4) == 0;

    if (opcode >= DATA_TST && opcode <= DATA_CMN) {
        if (!bit(word, 20))
            decode_miscellaneous(word, instruction);
    } else if ((word & 0x0ffffff0) == 0x008ff100) { /* add pc, pc, rm, lsl #2 */
        instruction->control = CONTROL_TABLE;
        instruction->target = instruction->address + 8;
        instruction->table_entry_size = 4;
    } else if ((word & 0xfffffff0) == 0xe08ff000 && rm != ARM_IP) {
        /* add pc, pc, rm enters an unrolled loop, all through which the frame is the same. */
        emit_jump(instruction, 8);
    } else if (word == 0xe08cf00f || word == 0xe08ff00c) { /* a veneer's add pc, ip, pc */
        instruction->control = CONTROL_TAIL_CALL;
    } else if (word == 0xe1a00000) {
        instruction->control = CONTROL_PADDING;
    } else if (word == 0xe1a0e00f) { /* mov lr, pc: the jump after it makes a call */
        instruction->control = CONTROL_CALL;
        instruction->size = 8;
    } else if (unshifted && opcode == DATA_MOV) {
        arm_emit_compute(instruction, OPERATION_SET, rd, rm, 0);
    } else if (unshifted && (opcode == DATA_ADD || opcode == DATA_SUB)) {
        arm_emit_compute(instruction, opcode == DATA_ADD ? OPERATION_ADD : OPERATION_SUBTRACT, rd,
                         rn, (int32_t)rm);
    } else {
        arm_emit_overwrite(instruction, rd);
    }
}

static void emit_indexed(uint32_t word, struct instruction *instruction, struct transfer *transfer,
                         bool by_register, uint32_t distance)
{
    bool write_back = !bit(word, 24) || bit(word, 21);

    transfer->base = bits(word, 19, 16);
    if (!by_register) {
        transfer_set_indexing(transfer, distance, bit(word, 24), bit(word, 23), write_back);
        arm_emit_transfer(instruction, transfer);
        return;
    }
    for (unsigned i = 0; transfer->is_load && i < transfer->count; i++)
        arm_emit_overwrite(instruction, transfer->registers[i]);
    instruction->overwritten |= (uint32_t)write_back << transfer->base;
}

static void decode_extra_transfer(uint32_t word, struct instruction *instruction)
{
    unsigned rt = bits(word, 15, 12);
    bool is_pair = !bit(word, 20) && bit(word, 6);
    struct transfer transfer = {
        .count = is_pair ? 2 : 1,
        .registers = {rt, (rt + 1) % 16},
        .is_load = is_pair ? !bit(word, 5) : bit(word, 20),
        .is_partial = !is_pair,
    };

    emit_indexed(word, instruction, &transfer, !bit(word, 22),
                 bits(word, 11, 8) << 4 | bits(word, 3, 0));
}

static void decode_transfer(uint32_t word, struct instruction *instruction)
{
    struct transfer transfer = {
        .count = 1,
        .registers = {bits(word, 15, 12)},
        .is_load = bit(word, 20),
        .is_partial = bit(word, 22),
    };

    emit_indexed(word, instruction, &transfer, bit(word, 25), bits(word, 11, 0));
}

static void decode_multiply_or_exclusive(uint32_t word, struct instruction *instruction)
{
    if (!bit(word, 24))
        instruction->overwritten = 1U << bits(word, 19, 16);
    if (bit(word, 24) || bit(word, 23))
        instruction->overwritten |= 1U << bits(word, 15, 12);
}

static void decode_media(uint32_t word, struct instruction *instruction)
{
    bool multiplies = bits(word, 24, 23) == 2 || bits(word, 24, 20) == 0x18;

    if (bits(word, 24, 20) == 0x1f && bits(word, 7, 5) == 7) /* udf */
        instruction->control = CONTROL_STOP;
    else
        instruction->overwritten = 1U << (multiplies ? bits(word, 19, 16) : bits(word, 15, 12));
}

static void decode_unconditional(uint32_t word, struct instruction *instruction)
{
    if (bits(word, 27, 25) == 5) /* blx, into Thumb code */
        emit_call(instruction, 9 + sign_extend(word << 2 | bit(word, 24) << 1, 26));
    else if ((word & 0x0f100000) == 0x04000000)
        arm_decode_vector_transfer(word, instruction);
    else if (bits(word, 27, 24) == 0xf)
        instruction->control = CONTROL_STOP;
}

void arm_decode(uint32_t word, struct instruction *instruction)
{
    unsigned group = bits(word, 27, 25);

    if (bits(word, 31, 28) == 0xf) {
        decode_unconditional(word, instruction);
        return;
    }
    if (word == 0) {
        instruction->control = CONTROL_STOP;
        return;
    }

    instruction->condition = bits(word, 31, 28);
    if (group == 0 && bits(word, 7, 4) == 9)
        decode_multiply_or_exclusive(word, instruction);
    else if (group == 0 && bit(word, 7) && bit(word, 4))
        decode_extra_transfer(word, instruction);
    else if (group == 0)
        decode_data_register(word, instruction);
    else if (group == 1)
        decode_data_immediate(word, instruction);
    else if (group == 3 && bit(word, 4))
        decode_media(word, instruction);
    else if (group <= 3)
        decode_transfer(word, instruction);
    else if (group == 4)
        arm_decode_multiple(word, instruction);
    else if (group == 5 && bit(word, 24))
        emit_call(instruction, 8 + sign_extend(word << 2, 26));
    else if (group == 5)
        emit_jump(instruction, 8 + sign_extend(word << 2, 26));
    else if (bits(word, 27, 24) == 0xf)
        instruction->control = CONTROL_SYSTEM_CALL;
    else
        arm_decode_coprocessor(word, instruction);
}
