/* The A64 decoder. */
#pragma once

#include "unwind/arch/arm_common/instruction.h"

enum aarch64_register {
    AARCH64_FP = 29,
    AARCH64_LR,
    AARCH64_SP, /* in most operands, the zero register */
};

extern const struct instruction_set aarch64_instruction_set;
