/*
 * Arm, Thumb and A64 instructions, reduced to what they do to the stack and the flow of control.
 *
 * A code address carries the instruction set in bit 0, as it does in the processor. A decoder may
 * call a register overwritten whenever it does not care to say how.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "unwind/rule.h"

#define PC_REGISTER REGISTER_COUNT /* where an indirect jump leaves its target */
#define CONDITION_ALWAYS 14
#define CONDITION_OTHER 15 /* tests a register, not the flags */
#define MAX_OPERATIONS 18  /* sixteen registers and a write-back */

enum operation_kind {
    OPERATION_SET,       /* reg = base + operand, or just the operand with NO_REGISTER */
    OPERATION_ADD,       /* reg = base + the register `operand` */
    OPERATION_SUBTRACT,  /* reg = base - the register `operand` */
    OPERATION_SET_UPPER, /* bits 16 to 31 of reg = operand */
    OPERATION_LOAD,      /* reg = the word at base + operand */
    OPERATION_STORE,
};

struct operation {
    uint8_t kind, reg, base;
    int32_t operand;
};

enum control {
    CONTROL_NEXT,
    CONTROL_PADDING, /* goes on too, but may be there only for alignment */
    CONTROL_SYSTEM_CALL,
    CONTROL_CALL,      /* of `target`, which is 0 for a call through a register */
    CONTROL_JUMP,      /* to `target` */
    CONTROL_TABLE,     /* through the table at `target` */
    CONTROL_INDIRECT,  /* to PC_REGISTER: a switch, or a tail call */
    CONTROL_TAIL_CALL, /* the indirect jump of a linker's stub */
    CONTROL_RETURN,    /* to PC_REGISTER */
    CONTROL_STOP,      /* traps, or is no instruction */
};

struct instruction {
    uint64_t address, target;
    uint64_t literal; /* data among the code that it reads */
    uint8_t literal_size;
    uint8_t size;
    uint8_t control;
    uint8_t condition;
    uint8_t table_entry_size; /* 1 or 2: offsets in halfwords. 4: branch instructions */
    uint16_t case_count;      /* after a comparison with a constant, that plus one */
    uint32_t overwritten;     /* registers, after the operations */
    unsigned operation_count;
    struct operation operations[MAX_OPERATIONS];
};

struct position {
    uint64_t address;
    uint8_t if_then; /* Thumb's ITSTATE */
};

/* What compilers use an instruction for, told at a glance, since code is searched for these. */
enum prologue_role {
    ROLE_NONE,
    ROLE_MAKES_ROOM, /* lowers sp, and may come before lr is saved */
    ROLE_SAVES_LINK,
    ROLE_STORES_LINK, /* saves it, or spills whatever else it holds */
};

struct code;

/* What the analysis needs to know of an architecture. */
struct instruction_set {
    uint8_t sp, lr;
    uint8_t system_call_register, exit_number;
    uint32_t preserved;      /* by a callee, without sp */
    uint32_t frame_pointers; /* the registers that compilers use as one */

    /* `word` is the four bytes at the position. Sets what differs from a four-byte no-op. */
    void (*decode)(uint32_t word, struct position *position, struct instruction *instruction);
    enum prologue_role (*role)(uint32_t word, bool thumb);
    /* The address that the instruction finishes putting together in a register, or 0. */
    uint64_t (*computed_address)(struct code *code, uint64_t address);

    /* Optional, where code is mixed with constants and with code of other widths. See code.h. */
    bool (*is_literal)(struct code *code, uint64_t address);
    bool (*is_instruction)(struct code *code, uint64_t address);
};

static inline uint32_t bits(uint32_t word, unsigned high, unsigned low)
{
    return word >> low & ((2U << (high - low)) - 1);
}

static inline bool bit(uint32_t word, unsigned position)
{
    return word >> position & 1;
}

static inline int32_t sign_extend(uint32_t value, unsigned width)
{
    return (int32_t)(value << (32 - width)) >> (32 - width);
}

static inline void emit(struct instruction *instruction, enum operation_kind kind, unsigned reg,
                        unsigned base, int32_t operand)
{
    instruction->operations[instruction->operation_count++] =
        (struct operation){.kind = kind, .reg = reg, .base = base, .operand = operand};
}

static inline void emit_jump(struct instruction *instruction, int64_t distance)
{
    instruction->control = CONTROL_JUMP;
    instruction->target = instruction->address + distance;
}

static inline void emit_call(struct instruction *instruction, int64_t distance)
{
    emit_jump(instruction, distance);
    instruction->control = CONTROL_CALL;
}

static inline bool instruction_goes_on(const struct instruction *instruction)
{
    return instruction->control <= CONTROL_CALL || instruction->condition != CONDITION_ALWAYS;
}

static inline bool instruction_leaves(const struct instruction *instruction)
{
    return instruction->control >= CONTROL_INDIRECT && instruction->control <= CONTROL_RETURN;
}
