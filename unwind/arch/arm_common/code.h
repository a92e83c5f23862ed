/* A buffered reader of instructions, from a binary or from a sample's copy of JIT code. */
#pragma once

#include <string.h>

#include "unwind/arch/arm_common/instruction.h"
#include "unwind/binary.h"

#define CODE_BUFFER_SIZE 512
#define MAX_PROLOGUE_BYTES 64
#define MAX_PAIR_BYTES 512 /* between two instructions that make one address */
#define MAX_FUNCTION_BYTES (UINT64_C(128) * 1024)

struct code {
    const struct instruction_set *set;
    struct binary *binary;            /* or NULL, and then */
    const struct unwind_input *input; /* this */
    bool has_failed;                  /* to read, so what was worked out must not be kept */
    struct extent buffered;
    uint8_t buffer[CODE_BUFFER_SIZE + 4];
};

uint32_t code_word_unbuffered(struct code *code, uint64_t address);

/* The four bytes at an address, whose bit 0 is ignored. Zero where there is no code. */
static inline uint32_t code_word(struct code *code, uint64_t address)
{
    uint32_t word;

    address &= ~UINT64_C(1);
    if (!extent_holds(code->buffered, address))
        return code_word_unbuffered(code, address);
    memcpy(&word, code->buffer + (address - code->buffered.start), sizeof word);
    return word;
}

/* Decodes the instruction at the position and moves past it. */
void code_decode(struct code *code, struct position *position, struct instruction *instruction);

/* Whether the word around an address is a constant that the code before it loads. */
static inline bool code_is_literal(struct code *code, uint64_t address)
{
    return code->set->is_literal && code->set->is_literal(code, address);
}

/* Whether an instruction starts at an address that was found by searching. */
static inline bool code_is_instruction(struct code *code, uint64_t address)
{
    return !code->set->is_instruction || code->set->is_instruction(code, address);
}

/* Whether this is the instruction with which a prologue saves lr. */
bool code_saves_link(struct code *code, uint64_t address);

/* The nearest such instruction from `address` on, backwards with -1, or where the search ended. */
uint64_t code_find_prologue(struct code *code, uint64_t address, int direction, uint64_t reach);

/* The distance between places where an instruction may start. */
static inline unsigned code_alignment(uint64_t address)
{
    return address & 1 ? 2 : 4;
}
