/* Groups are those of the A64 encoding index in the Armv8-A manual. */
#include "unwind/arch/aarch64/decode.h"

#include "unwind/arch/arm_common/code.h"

#define ZERO_REGISTER AARCH64_SP

static void overwrite(struct instruction *instruction, unsigned reg)
{
    if (reg != ZERO_REGISTER)
        instruction->overwritten |= 1U << reg;
}

static void decode_data_immediate(uint32_t word, struct instruction *instruction)
{
    unsigned rd = bits(word, 4, 0), rn = bits(word, 9, 5), kind = bits(word, 25, 23);
    unsigned opcode = bits(word, 30, 29), halfword = bits(word, 22, 21);
    int32_t amount = (int32_t)bits(word, 21, 10) << (bit(word, 22) ? 12 : 0);
    uint32_t wide = bits(word, 20, 5);

    if (kind == 2 && bit(word, 31) && !bit(word, 29)) /* add, sub */
        emit(instruction, OPERATION_SET, rd, rn, bit(word, 30) ? -amount : amount);
    else if (kind == 4 && opcode != 3) /* and, orr and eor may write sp */
        instruction->overwritten = 1U << rd;
    else if (kind != 5 || rd == ZERO_REGISTER || halfword > 1 || (opcode == 3 && halfword == 0))
        overwrite(instruction, rd);
    else if (opcode == 3) /* movk */
        emit(instruction, OPERATION_SET_UPPER, rd, rd, (int32_t)wide);
    else /* movz, movn */
        emit(instruction, OPERATION_SET, rd, NO_REGISTER,
             (int32_t)(opcode ? wide << 16 * halfword : ~(wide << 16 * halfword)));
}

static void decode_data_register(uint32_t word, struct instruction *instruction)
{
    unsigned rd = bits(word, 4, 0), rn = bits(word, 9, 5), rm = bits(word, 20, 16);
    bool is_comparison = (word & 0x1fe00000) == 0x1a400000; /* ccmp */
    bool only_signs = (word & 0xffffc000) == 0xdac10000 || (word & 0xfffff800) == 0xdac14000;

    /* add sp, sp, xm, lsl #3: V8's callees pop their arguments, which are the caller's frame. */
    if ((word & 0xffe0ffff) == 0x8b206fff)
        return;
    if ((word & 0xffe0ffe0) == 0xaa0003e0 && rd != ZERO_REGISTER && rm != ZERO_REGISTER) /* mov */
        emit(instruction, OPERATION_SET, rd, rm, 0);
    else if ((word & 0xbfe0fc00) == 0x8b206000 && rm != ZERO_REGISTER) /* add or sub, with sp */
        emit(instruction, bit(word, 30) ? OPERATION_SUBTRACT : OPERATION_ADD, rd, rn, (int32_t)rm);
    else if ((word & 0x3fe00000) == 0x0b200000)
        instruction->overwritten = 1U << rd;
    else if (!is_comparison && !only_signs)
        overwrite(instruction, rd);
}

static void decode_register_branch(uint32_t word, struct instruction *instruction)
{
    unsigned opcode = bits(word, 23, 21), rn = bits(word, 9, 5);

    if (opcode == 1) {
        instruction->control = CONTROL_CALL;
    } else if (opcode == 2 || (opcode == 0 && rn == AARCH64_LR)) {
        /* retaa and retab have no operand. */
        emit(instruction, OPERATION_SET, PC_REGISTER, bit(word, 11) ? AARCH64_LR : rn, 0);
        instruction->control = CONTROL_RETURN;
    } else if (opcode == 0) { /* PLT entries jump through x17 */
        instruction->control = rn == 17 ? CONTROL_TAIL_CALL : CONTROL_INDIRECT;
    } else {
        instruction->control = CONTROL_STOP;
    }
}

static void decode_branch_or_system(uint32_t word, struct instruction *instruction)
{
    unsigned group = bits(word, 30, 25);

    if (group >> 1 == 5 && bit(word, 31)) {
        emit_call(instruction, sign_extend(word << 2, 28));
    } else if (group >> 1 == 5) {
        emit_jump(instruction, sign_extend(word << 2, 28));
    } else if (!bit(word, 30) || !bit(word, 31)) { /* tbz has the shorter reach */
        emit_jump(instruction, sign_extend(word >> 5 << 2, group == 0x1b ? 16 : 21));
        instruction->condition = CONDITION_OTHER;
    } else if (bit(word, 25)) {
        decode_register_branch(word, instruction);
    } else if (!bit(word, 24)) {
        instruction->control =
            (word & 0xffe0001f) == 0xd4000001 ? CONTROL_SYSTEM_CALL : CONTROL_STOP;
    } else if (word == 0xd503201f) {
        instruction->control = CONTROL_PADDING;
    } else if (bit(word, 21)) { /* mrs */
        overwrite(instruction, bits(word, 4, 0));
    }
}

/* One general register's part in a load or store. */
static void emit_transfer(struct instruction *instruction, bool is_load, bool is_whole,
                          unsigned reg, unsigned base, int32_t offset)
{
    if (is_whole && reg != ZERO_REGISTER && !(is_load && reg == base))
        emit(instruction, is_load ? OPERATION_LOAD : OPERATION_STORE, reg, base, offset);
    else if (is_load)
        overwrite(instruction, reg);
}

static void decode_pair(uint32_t word, struct instruction *instruction)
{
    unsigned size = bits(word, 31, 30), rn = bits(word, 9, 5), indexing = bits(word, 24, 23);
    bool is_vector = bit(word, 26), is_load = bit(word, 22);
    int32_t distance = sign_extend(word >> 15, 7) * (4 << (is_vector ? size : size >> 1));
    int32_t offset = indexing == 1 ? 0 : distance;

    if (!is_vector) {
        emit_transfer(instruction, is_load, size == 2, bits(word, 4, 0), rn, offset);
        emit_transfer(instruction, is_load, size == 2, bits(word, 14, 10), rn, offset + 8);
    }
    if (indexing & 1)
        emit(instruction, OPERATION_SET, rn, rn, distance);
}

static void decode_single(uint32_t word, struct instruction *instruction)
{
    unsigned rt = bits(word, 4, 0), rn = bits(word, 9, 5), indexing = bits(word, 11, 10);
    bool is_whole = bits(word, 31, 30) == 3, is_load = bits(word, 23, 22) != 0;
    bool is_scaled = bit(word, 24), by_register = !is_scaled && bit(word, 21);
    bool is_atomic = by_register && indexing == 0;
    bool is_prefetch = is_whole && bits(word, 23, 22) == 2 && !is_atomic;
    int32_t distance = is_scaled ? (int32_t)bits(word, 21, 10) * 8 : sign_extend(word >> 12, 9);

    if (!bit(word, 26) && !is_prefetch)
        emit_transfer(instruction, is_load || is_atomic, is_whole && !by_register, rt, rn,
                      !is_scaled && indexing == 1 ? 0 : distance);
    if (!is_scaled && !by_register && indexing & 1)
        emit(instruction, OPERATION_SET, rn, rn, distance);
}

static void decode_load_or_store(uint32_t word, struct instruction *instruction)
{
    unsigned group = bits(word, 29, 28);

    if (group == 3) {
        decode_single(word, instruction);
    } else if (group == 2) {
        decode_pair(word, instruction);
    } else if (bit(word, 26)) { /* vector structures may write back */
        instruction->overwritten = (uint32_t)(group == 0 && bit(word, 23)) << bits(word, 9, 5);
    } else if (group == 1) { /* literals, and unscaled ordered accesses */
        if (!bit(word, 24) || bits(word, 23, 22))
            overwrite(instruction, bits(word, 4, 0));
    } else { /* exclusives and cas */
        overwrite(instruction, bits(word, 20, 16));
        if (bit(word, 22))
            overwrite(instruction, bits(word, 4, 0));
    }
}

/* Conversions to integers, fmov, umov and smov. */
static bool vector_writes_general(uint32_t word)
{
    unsigned opcode = bits(word, 18, 16);

    if ((word & 0x7f20fc00) == 0x1e200000 || (word & 0x7f200000) == 0x1e000000)
        return opcode != 2 && opcode != 3 && opcode != 7;
    return (word & 0xbfe0ec00) == 0x0e002c00;
}

static void decode(uint32_t word, struct position *position, struct instruction *instruction)
{
    unsigned group = bits(word, 28, 25);

    (void)position;
    if ((group & 0xe) == 8)
        decode_data_immediate(word, instruction);
    else if ((group & 0xe) == 0xa)
        decode_branch_or_system(word, instruction);
    else if ((group & 5) == 4)
        decode_load_or_store(word, instruction);
    else if ((group & 7) == 5)
        decode_data_register(word, instruction);
    else if ((word & 0xffa0f800) == 0x04205000) /* addvl and addpl: by the vector length */
        instruction->overwritten = 1U << bits(word, 4, 0);
    else if (group == 0 && !bit(word, 31))
        instruction->control = CONTROL_STOP;
    else if (vector_writes_general(word))
        overwrite(instruction, bits(word, 4, 0));
}

static enum prologue_role role(uint32_t word, bool thumb)
{
    (void)thumb;
    if (bits(word, 9, 5) != AARCH64_SP)
        return ROLE_NONE;

    unsigned rt = bits(word, 4, 0);
    /* stp or str to [sp, #-n]! */
    bool pushes = (word & 0x3be00000) == 0x29a00000 || (word & 0x3b700c00) == 0x38100c00;
    bool stores_link = word >> 24 == 0xa9 ? rt == AARCH64_LR || bits(word, 14, 10) == AARCH64_LR
                                          : word >> 25 == 0xf8 >> 1 && rt == AARCH64_LR;

    if (stores_link && !bit(word, 22))
        return pushes || rt == AARCH64_FP ? ROLE_SAVES_LINK : ROLE_STORES_LINK;
    return pushes || (word & 0xff80001f) == 0xd100001f ? ROLE_MAKES_ROOM : ROLE_NONE; /* sub sp */
}

static int64_t adr_distance(uint32_t word)
{
    return sign_extend(bits(word, 23, 5) << 2 | bits(word, 30, 29), 21);
}

/* adr, or the add after an adrp. */
static uint64_t computed_address(struct code *code, uint64_t address)
{
    uint32_t word = code_word(code, address);

    if ((word & 0x9f000000) == 0x10000000)
        return address + adr_distance(word);
    for (unsigned back = 4; word >> 22 == 0x244 && back <= MAX_PAIR_BYTES; back += 4) {
        uint32_t first = code_word(code, address - back);

        if ((first & 0x9f00001f) == (0x90000000 | bits(word, 9, 5)))
            return (((address - back) >> 12) + adr_distance(first)) << 12 | bits(word, 21, 10);
    }
    return 0;
}

const struct instruction_set aarch64_instruction_set = {
    .sp = AARCH64_SP,
    .lr = AARCH64_LR,
    .system_call_register = 8,
    .exit_number = 93,
    .preserved = 0x3ff80000,
    .frame_pointers = 1U << AARCH64_FP,
    .decode = decode,
    .role = role,
    .computed_address = computed_address,
};
