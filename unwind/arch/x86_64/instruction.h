/* x86-64 instructions, reduced to what they do to general registers, the stack and control. */
#pragma once

#include "unwind/binary.h"

/* DWARF's numbers. */
enum x86_register {
    RAX,
    RDX,
    RCX,
    RBX,
    RSI,
    RDI,
    RBP,
    RSP,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    X86_REGISTERS,
};

#define X86_CALLEE_SAVED (1 << RBX | 1 << RBP | 1 << R12 | 1 << R13 | 1 << R14 | 1 << R15)
#define X86_MAX_LENGTH 15

enum operation {
    OP_OTHER,   /* only `clobbers` matters */
    OP_PADDING, /* a no-op */
    OP_MOVE,    /* reg = base + offset */
    OP_LOAD,    /* reg = [base + offset] */
    OP_STORE,   /* [base + offset] = reg */
    OP_PUSH,    /* of reg; here and above, NO_REGISTER stands for anything else */
    OP_POP,
    OP_LEAVE,
    OP_ADD, /* reg += some register, as in finding a case from a table of offsets */
    OP_SYSCALL,
    OP_CALL, /* to the next instruction + offset */
    OP_CALL_INDIRECT,
    OP_BRANCH, /* conditional; likewise */
    /* Control does not pass from any of these to the next instruction. */
    OP_JUMP,
    OP_SWITCH,        /* through a table of cases */
    OP_JUMP_INDIRECT, /* a tail call or a computed goto, through reg if it is one */
    OP_JUMP_IMPORT,   /* through a pointer at a fixed address: always a tail call */
    OP_RETURN,
    OP_TRAP,
};

struct instruction {
    uint8_t operation; /* enum operation */
    uint8_t length;
    uint8_t reg, base;
    int32_t offset;
    uint16_t clobbers; /* registers that get a value which is not followed */
    bool uses_frame;   /* addresses memory through rbp or rsp */
};

static inline bool instruction_ends_flow(const struct instruction *instruction)
{
    return instruction->operation >= OP_JUMP;
}

static inline bool instruction_jumps_unseen(const struct instruction *instruction)
{
    return instruction->operation >= OP_SWITCH && instruction->operation <= OP_JUMP_IMPORT;
}

static inline bool instruction_is_call(const struct instruction *instruction)
{
    return instruction->operation == OP_CALL || instruction->operation == OP_CALL_INDIRECT;
}

static inline uint64_t instruction_target(const struct instruction *instruction, uint64_t address)
{
    return address + instruction->length + instruction->offset;
}

/* Bytes that are no instruction give an OP_TRAP of length 1. */
struct instruction instruction_decode(const uint8_t *bytes, size_t size);

/* A binary's code, with a cache of decoded instructions. NULL if the caller must give up. */
struct code;
struct code *code_of(struct binary *binary);
struct instruction code_instruction(struct code *code, uint64_t address);

/* Finds a call that ends at `address`, preferring a direct one. */
bool x86_call_before(struct binary *binary, uint64_t address, struct instruction *call);
