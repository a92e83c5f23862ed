/* The Arm and Thumb-2 decoders, and the encodings that they share. */
#pragma once

#include "unwind/arch/arm_common/instruction.h"

enum arm_register {
    ARM_R7 = 7,
    ARM_FP = 11,
    ARM_IP,
    ARM_SP,
    ARM_LR,
    ARM_PC,
};

extern const struct instruction_set arm_instruction_set;

void arm_decode(uint32_t word, struct instruction *instruction);
void thumb_decode(uint32_t word, struct position *position, struct instruction *instruction);

/* One load or store of `count` registers at consecutive addresses. */
struct transfer {
    unsigned count, registers[16];
    unsigned base;
    int32_t offset; /* of the first register */
    int32_t update; /* added to the base afterwards */
    bool is_load;
    bool is_partial; /* less than a word */
};

/* These take the architecture's register numbers: writing pc is a jump. */
void arm_emit_overwrite(struct instruction *instruction, unsigned reg);
void arm_emit_compute(struct instruction *instruction, enum operation_kind kind, unsigned reg,
                      unsigned base, int32_t operand);
void arm_emit_transfer(struct instruction *instruction, const struct transfer *transfer);

/* Sets a transfer's offset and update from the P, U and W bits. */
void transfer_set_indexing(struct transfer *transfer, uint32_t distance, bool before, bool up,
                           bool write_back);

/* These have the same bits in both instruction sets, with Thumb's first halfword on top. */
void arm_decode_multiple(uint32_t word, struct instruction *instruction);
void arm_decode_coprocessor(uint32_t word, struct instruction *instruction);
void arm_decode_vector_transfer(uint32_t word, struct instruction *instruction);
