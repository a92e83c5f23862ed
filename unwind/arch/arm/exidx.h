/* .ARM.exidx and .ARM.extab, as the Exception Handling ABI for the Arm Architecture has them. */
#pragma once

#include "unwind/binary.h"

/* The rule for the body of the function: it is wrong in prologues and epilogues. */
rule_source_fn exidx_rule;

/* Interprets unwind opcodes. False if they refuse to unwind or are malformed. */
bool exidx_interpret(const uint8_t *opcodes, size_t count, struct rule *rule);
