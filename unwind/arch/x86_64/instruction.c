#include "unwind/arch/x86_64/instruction.h"

#include <Zydis/Zydis.h>
#include <glib.h>
#include <string.h>

#define CACHE_SLOTS 8192
#define DIRECT_CALL_LENGTH 5
#define MAX_CALL_LENGTH 7 /* not counting prefixes, which change nothing here */

struct code {
    struct binary *binary;
    /* Nearby sites are analysed along much the same paths. */
    struct {
        uint64_t address;
        struct instruction instruction;
    } cache[CACHE_SLOTS];
};

/* NO_REGISTER unless it is all 64 bits of a general register. */
static unsigned dwarf_number(ZydisRegister reg)
{
    static const uint8_t numbers[X86_REGISTERS] = {RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI,
                                                   R8,  R9,  R10, R11, R12, R13, R14, R15};
    return reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15
               ? numbers[reg - ZYDIS_REGISTER_RAX]
               : NO_REGISTER;
}

static unsigned as_register(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? dwarf_number(operand->reg.value)
                                                        : NO_REGISTER;
}

/* The base of a memory operand that is just a register plus a constant. */
static unsigned as_base(const ZydisDecodedOperand *operand)
{
    bool plain = operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !operand->mem.index &&
                 operand->mem.segment != ZYDIS_REGISTER_FS &&
                 operand->mem.segment != ZYDIS_REGISTER_GS;
    return plain ? dwarf_number(operand->mem.base) : NO_REGISTER;
}

static void set(struct instruction *out, enum operation operation, unsigned reg, unsigned base,
                int64_t offset)
{
    out->operation = operation;
    out->reg = reg;
    out->base = base;
    out->offset = (int32_t)offset;
    out->clobbers = 0;
}

static void note_operands(const ZydisDecodedInstruction *decoded,
                          const ZydisDecodedOperand *operands, struct instruction *out)
{
    for (const ZydisDecodedOperand *each = operands; each < operands + decoded->operand_count;
         each++) {
        if (each->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            each->visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT)
            out->uses_frame |=
                each->mem.base == ZYDIS_REGISTER_RBP || each->mem.base == ZYDIS_REGISTER_RSP;
        if (each->type != ZYDIS_OPERAND_TYPE_REGISTER ||
            !(each->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        unsigned number = dwarf_number(
            ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, each->reg.value));
        if (number != NO_REGISTER)
            out->clobbers |= 1 << number;
    }
}

static void classify_move(const ZydisDecodedOperand *to, const ZydisDecodedOperand *from,
                          struct instruction *out)
{
    if (as_register(to) != NO_REGISTER && as_register(from) != NO_REGISTER)
        set(out, OP_MOVE, as_register(to), as_register(from), 0);
    else if (as_register(to) != NO_REGISTER && as_base(from) != NO_REGISTER)
        set(out, OP_LOAD, as_register(to), as_base(from), from->mem.disp.value);
    else if (as_base(to) != NO_REGISTER)
        set(out, OP_STORE, as_register(from), as_base(to), to->mem.disp.value);
}

static void classify_data(ZydisMnemonic mnemonic, const ZydisDecodedOperand *operands,
                          struct instruction *out)
{
    unsigned reg = as_register(&operands[0]);
    if (mnemonic == ZYDIS_MNEMONIC_MOV)
        classify_move(&operands[0], &operands[1], out);
    else if (reg == NO_REGISTER)
        return;
    else if (mnemonic == ZYDIS_MNEMONIC_LEA && as_base(&operands[1]) != NO_REGISTER)
        set(out, OP_MOVE, reg, as_base(&operands[1]), operands[1].mem.disp.value);
    else if (mnemonic != ZYDIS_MNEMONIC_LEA && operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        set(out, OP_MOVE, reg, reg,
            mnemonic == ZYDIS_MNEMONIC_ADD ? operands[1].imm.value.s : -operands[1].imm.value.s);
    else if (mnemonic == ZYDIS_MNEMONIC_ADD && as_register(&operands[1]) != NO_REGISTER)
        *out = (struct instruction){.operation = OP_ADD,
                                    .length = out->length,
                                    .reg = reg,
                                    .base = NO_REGISTER,
                                    .clobbers = out->clobbers};
}

static void classify_transfer(bool is_call, const ZydisDecodedOperand *to, struct instruction *out)
{
    bool import = to->type == ZYDIS_OPERAND_TYPE_MEMORY && to->mem.base == ZYDIS_REGISTER_RIP;
    if (to->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        set(out, is_call ? OP_CALL : OP_JUMP, NO_REGISTER, NO_REGISTER, to->imm.value.s);
    else if (!is_call && to->type == ZYDIS_OPERAND_TYPE_MEMORY && to->mem.index && !to->mem.base)
        set(out, OP_SWITCH, NO_REGISTER, NO_REGISTER, 0);
    else
        set(out,
            is_call  ? OP_CALL_INDIRECT
            : import ? OP_JUMP_IMPORT
                     : OP_JUMP_INDIRECT,
            as_register(to), NO_REGISTER, 0);
}

static void classify(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands,
                     struct instruction *out)
{
    unsigned reg = as_register(&operands[0]);
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_LEA:
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        classify_data(decoded->mnemonic, operands, out);
        break;
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ:
        set(out, OP_PUSH, decoded->operand_count_visible ? reg : NO_REGISTER, RSP, 0);
        break;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFQ:
        set(out, OP_POP, decoded->operand_count_visible ? reg : NO_REGISTER, RSP, 0);
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        set(out, OP_LEAVE, RBP, RBP, 0);
        break;
    case ZYDIS_MNEMONIC_CALL:
    case ZYDIS_MNEMONIC_JMP:
        classify_transfer(decoded->mnemonic == ZYDIS_MNEMONIC_CALL, &operands[0], out);
        break;
    case ZYDIS_MNEMONIC_RET:
        set(out, OP_RETURN, NO_REGISTER, RSP, 0);
        break;
    case ZYDIS_MNEMONIC_SYSCALL:
        out->operation = OP_SYSCALL;
        out->clobbers |= 1 << RAX;
        break;
    case ZYDIS_MNEMONIC_INT:
        out->operation = operands[0].imm.value.u == 3 ? OP_TRAP : OP_OTHER;
        break;
    case ZYDIS_MNEMONIC_NOP:
        set(out, OP_PADDING, NO_REGISTER, NO_REGISTER, 0);
        break;
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        out->operation = OP_TRAP;
        break;
    default:
        if (decoded->meta.category == ZYDIS_CATEGORY_COND_BR &&
            operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
            out->operation = OP_BRANCH;
            out->offset = (int32_t)operands[0].imm.value.s;
        }
    }
}

/* Some linkers fill gaps with zeros. They would decode in pairs, and run into what follows. */
static size_t fill_length(const uint8_t *bytes, size_t size)
{
    size_t zeros = 0;
    while (zeros < MIN(size, X86_MAX_LENGTH) && !bytes[zeros])
        zeros++;
    return zeros < 2 ? 0 : zeros == X86_MAX_LENGTH ? zeros / 2 : zeros;
}

struct instruction instruction_decode(const uint8_t *bytes, size_t size)
{
    size_t fill = fill_length(bytes, size);
    if (fill)
        return (struct instruction){.operation = OP_TRAP, .length = fill};
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded, operands)))
        return (struct instruction){.operation = OP_TRAP, .length = 1};
    struct instruction out = {.length = decoded.length, .reg = NO_REGISTER, .base = NO_REGISTER};
    note_operands(&decoded, operands, &out);
    classify(&decoded, operands, &out);
    return out;
}

static void *code_load(struct binary *binary, size_t *bytes)
{
    struct code *code = g_new0(struct code, 1);
    code->binary = binary;
    *bytes += sizeof(*code);
    return code;
}

struct code *code_of(struct binary *binary)
{
    static const struct binary_part part = {code_load, g_free};
    return binary_part(binary, &part);
}

/* A loop that probes a large frame page by page ends when sp has come down to r11. */
static bool ends_probe_loop(struct binary *binary, uint64_t address,
                            const struct instruction *branch)
{
    static const uint8_t compare_and_branch[] = {0x4c, 0x39, 0xdc, 0x75};
    uint8_t bytes[sizeof(compare_and_branch)] = {0};
    if (branch->operation == OP_BRANCH && branch->offset < 0)
        binary_read(binary, address - (sizeof(bytes) - 1), bytes, sizeof(bytes));
    return !memcmp(bytes, compare_and_branch, sizeof(bytes));
}

struct instruction code_instruction(struct code *code, uint64_t address)
{
    if (!binary_spend(code->binary))
        return (struct instruction){.operation = OP_TRAP, .length = X86_MAX_LENGTH};
    size_t slot = (address / 2 + address % 2 * (CACHE_SLOTS / 2 + 1)) % CACHE_SLOTS;
    if (code->cache[slot].address == address && code->cache[slot].instruction.length)
        return code->cache[slot].instruction;
    uint8_t bytes[X86_MAX_LENGTH];
    size_t size = binary_code_at(code->binary, address).size
                      ? binary_read(code->binary, address, bytes, sizeof(bytes))
                      : 0;
    struct instruction instruction = instruction_decode(bytes, size);
    if (size && !bytes[0] && address % 16 == 15) /* a gap of one byte */
        instruction = (struct instruction){.operation = OP_TRAP, .length = 1};
    if (ends_probe_loop(code->binary, address, &instruction))
        set(&instruction, OP_MOVE, RSP, R11, 0);
    if (size) {
        code->cache[slot].address = address;
        code->cache[slot].instruction = instruction;
    }
    return instruction;
}

bool x86_call_before(struct binary *binary, uint64_t address, struct instruction *call)
{
    static const uint8_t lengths[] = {DIRECT_CALL_LENGTH, 2, 3, 6, 4, MAX_CALL_LENGTH};
    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++) {
        uint8_t bytes[MAX_CALL_LENGTH];
        uint64_t start = address - lengths[i];
        *call = instruction_decode(bytes, binary_read(binary, start, bytes, lengths[i]));
        if (call->length == lengths[i] && instruction_is_call(call) &&
            (call->operation != OP_CALL ||
             binary_code_at(binary, instruction_target(call, start)).size))
            return true;
    }
    return false;
}
