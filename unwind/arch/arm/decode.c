#include "unwind/arch/arm/decode.h"

#include "unwind/arch/arm/mode.h"

#define LITERAL_REACH 4096

void arm_emit_overwrite(struct instruction *instruction, unsigned reg)
{
    if (reg == ARM_PC)
        instruction->control = CONTROL_INDIRECT;
    else
        instruction->overwritten |= 1U << reg;
}

void arm_emit_compute(struct instruction *instruction, enum operation_kind kind, unsigned reg,
                      unsigned base, int32_t operand)
{
    bool reads_pc = base == ARM_PC ||
                    ((kind == OPERATION_ADD || kind == OPERATION_SUBTRACT) && operand == ARM_PC);

    if (reg == ARM_PC && kind == OPERATION_SET && base == ARM_LR && operand == 0) {
        emit(instruction, kind, PC_REGISTER, base, 0);
        instruction->control = CONTROL_RETURN;
    } else if (reg == ARM_PC || reads_pc) {
        arm_emit_overwrite(instruction, reg);
    } else {
        emit(instruction, kind, reg, base, operand);
    }
}

static void note_literal(struct instruction *instruction, int32_t offset, unsigned size)
{
    uint64_t pc = instruction->address + (instruction->address & 1 ? 4 : 8);

    instruction->literal = (pc & ~UINT64_C(3)) + offset;
    instruction->literal_size = size;
}

/* PLT entries and veneers jump through ip or a literal. */
static enum control control_of_load(unsigned base)
{
    if (base == ARM_SP || base == ARM_FP)
        return CONTROL_RETURN;
    return base == ARM_IP || base == ARM_PC ? CONTROL_TAIL_CALL : CONTROL_INDIRECT;
}

static void emit_one(struct instruction *instruction, const struct transfer *transfer, unsigned i)
{
    unsigned reg = transfer->registers[i];
    int32_t offset = transfer->offset + 4 * (int32_t)i;

    if (transfer->is_partial || transfer->base == ARM_PC) {
        if (transfer->is_load && reg != ARM_PC)
            arm_emit_overwrite(instruction, reg);
    } else if (transfer->is_load) {
        emit(instruction, OPERATION_LOAD, reg == ARM_PC ? PC_REGISTER : reg, transfer->base,
             offset);
    } else {
        emit(instruction, OPERATION_STORE, reg, transfer->base, offset);
    }
    if (transfer->is_load && !transfer->is_partial && reg == ARM_PC)
        instruction->control = control_of_load(transfer->base);
}

void arm_emit_transfer(struct instruction *instruction, const struct transfer *transfer)
{
    bool loads_base = false;

    /* The base goes last, since the others are addressed by its old value. */
    for (unsigned i = 0; i < transfer->count; i++)
        if (transfer->registers[i] != transfer->base)
            emit_one(instruction, transfer, i);
    for (unsigned i = 0; i < transfer->count; i++) {
        if (transfer->registers[i] == transfer->base) {
            emit_one(instruction, transfer, i);
            loads_base = transfer->is_load;
        }
    }

    if (transfer->base == ARM_PC && transfer->is_load && !transfer->is_partial)
        note_literal(instruction, transfer->offset, 4 * transfer->count);
    else if (transfer->update && !loads_base)
        emit(instruction, OPERATION_SET, transfer->base, transfer->base, transfer->update);
}

void transfer_set_indexing(struct transfer *transfer, uint32_t distance, bool before, bool up,
                           bool write_back)
{
    int32_t offset = up ? (int32_t)distance : -(int32_t)distance;

    transfer->offset = before ? offset : 0;
    transfer->update = write_back ? offset : 0;
}

void arm_decode_multiple(uint32_t word, struct instruction *instruction)
{
    struct transfer transfer = {.base = bits(word, 19, 16), .is_load = bit(word, 20)};
    bool before = bit(word, 24), up = bit(word, 23);

    for (unsigned reg = 0; reg < 16; reg++)
        if (bit(word, reg))
            transfer.registers[transfer.count++] = reg;
    transfer_set_indexing(&transfer, 4 * transfer.count, !up, up, bit(word, 21));
    if (before == up)
        transfer.offset += 4;
    arm_emit_transfer(instruction, &transfer);
}

void arm_decode_coprocessor(uint32_t word, struct instruction *instruction)
{
    unsigned rn = bits(word, 19, 16), rt = bits(word, 15, 12);
    int32_t distance = (int32_t)bits(word, 7, 0) * (bit(word, 23) ? 4 : -4);

    if (bit(word, 25)) { /* only mrc and vmov write a core register */
        if (!bit(word, 24) && bit(word, 4) && bit(word, 20) && rt != ARM_PC)
            arm_emit_overwrite(instruction, rt);
    } else if (bits(word, 24, 21) == 2) { /* two core registers */
        if (bit(word, 20))
            instruction->overwritten = 1U << rt | 1U << rn;
    } else if (bit(word, 21)) { /* vpush, vpop, and others that write back */
        arm_emit_compute(instruction, OPERATION_SET, rn, rn, distance);
    } else if (rn == ARM_PC) { /* vldr */
        note_literal(instruction, distance, bit(word, 8) ? 8 : 4);
    }
}

void arm_decode_vector_transfer(uint32_t word, struct instruction *instruction)
{
    if (bits(word, 3, 0) != ARM_PC)
        instruction->overwritten = 1U << bits(word, 19, 16);
}

static void decode(uint32_t word, struct position *position, struct instruction *instruction)
{
    if (position->address & 1)
        thumb_decode(word, position, instruction);
    else
        arm_decode(word, instruction);
}

/* push {..., lr}; str lr, [sp, #-n]!; strd rt, lr, [sp, #-n]! */
static bool saves_link(uint32_t word, bool thumb)
{
    if (thumb)
        return (word & 0xff00) == 0xb500 || (word & 0xe000ffff) == 0x4000e92d ||
               (word & 0xff00ffff) == 0xed00f84d || (word & 0x0f00ffff) == 0x0e00e96d;
    return (word & 0xffff4000) == 0xe92d4000 || (word & 0xfffff000) == 0xe52de000;
}

/*
 * Arguments that came in r0 to r3 are laid next to those on the stack, or room is left for them.
 * An APCS frame starts with mov ip, sp.
 */
static bool precedes_save(uint32_t word, bool thumb)
{
    uint32_t push = thumb ? (word & 0xffff) ^ 0xb400 : word ^ 0xe92d0000;
    uint32_t room = thumb ? ((word & 0xffff) ^ 0xb080) * 4 : word ^ 0xe24dd000;

    return push == 0xf || push == 0xe || push == 0xc || push == 0x8 || word == 0xe52d3004 ||
           word == 0xe1a0c00d || (room >= 4 && room <= 16);
}

static enum prologue_role role(uint32_t word, bool thumb)
{
    if (saves_link(word, thumb))
        return ROLE_SAVES_LINK;
    return precedes_save(word, thumb) ? ROLE_MAKES_ROOM : ROLE_NONE;
}

/* ldr, pc-relative and forwards. */
static bool loads_literal(uint32_t word, uint64_t address, uint64_t literal)
{
    uint64_t distance = literal - ((address + (address & 1 ? 4 : 8)) & ~UINT64_C(3));

    if (!(address & 1))
        return (word & 0x0fff0000) == 0x059f0000 && bits(word, 11, 0) == distance;
    if ((word & 0xf800) == 0x4800)
        return bits(word, 7, 0) * UINT64_C(4) == distance;
    return (word & 0xffff) == 0xf8df && bits(word, 27, 16) == distance;
}

/* Nearly all are addresses or offsets, whose top bits are alike, and few instructions look so. */
static bool is_literal(struct code *code, uint64_t address)
{
    uint64_t literal = address & ~UINT64_C(3);
    uint32_t word = code_word(code, literal);
    bool is_thumb_call = address & 1 && (word & 0xc000f800) == 0xc000f000;

    if (word + 0x04000000 >= 0x08000000 || is_thumb_call)
        return false;
    for (unsigned back = 2; back <= LITERAL_REACH; back += 2) {
        uint64_t place = (literal | (address & 1)) - back;

        if (place % 4 != 2 && loads_literal(code_word(code, place), place, literal))
            return true;
    }
    return false;
}

static bool is_instruction(struct code *code, uint64_t address)
{
    if (address & 1 ? thumb_is_second_half(code, address) : arm_looks_like_thumb(code, address))
        return false;
    return !is_literal(code, address);
}

/* The value that a register was last given by a literal or by movw. */
static bool find_constant(struct code *code, uint64_t address, unsigned reg, uint32_t *value)
{
    struct instruction earlier;
    const struct operation *first = earlier.operations;

    for (unsigned back = 0; (back += code_alignment(address)) <= MAX_PAIR_BYTES;) {
        code_decode(code, &(struct position){.address = address - back}, &earlier);
        if (earlier.literal_size == 4 && bit(earlier.overwritten, reg)) {
            *value = code_word(code, earlier.literal);
            return true;
        }
        if (earlier.operation_count == 1 && first->kind == OPERATION_SET && first->reg == reg &&
            first->base == NO_REGISTER) {
            *value = first->operand;
            return true;
        }
    }
    return false;
}

/* add with pc, or movt. */
static uint64_t computed_address(struct code *code, uint64_t address)
{
    uint32_t word = code_word(code, address), value;
    struct instruction movt;

    if (address & 1 ? (word & 0xff78) == 0x4478 : (word & 0x0fff0ff0) == 0x008f0000) {
        unsigned reg = address & 1 ? bit(word, 7) << 3 | bits(word, 2, 0) : bits(word, 3, 0);
        uint32_t pc = address & 1 ? address + 3 : address + 8;

        return find_constant(code, address, reg, &value) ? pc + value : 0;
    }
    code_decode(code, &(struct position){.address = address}, &movt);
    if (movt.operation_count == 1 && movt.operations->kind == OPERATION_SET_UPPER &&
        find_constant(code, address, movt.operations->reg, &value))
        return (uint32_t)movt.operations->operand << 16 | bits(value, 15, 0);
    return 0;
}

const struct instruction_set arm_instruction_set = {
    .sp = ARM_SP,
    .lr = ARM_LR,
    .system_call_register = ARM_R7,
    .exit_number = 1,
    .preserved = 0x0ff0,
    .frame_pointers = 1U << ARM_R7 | 1U << ARM_FP,
    .decode = decode,
    .role = role,
    .computed_address = computed_address,
    .is_literal = is_literal,
    .is_instruction = is_instruction,
};
