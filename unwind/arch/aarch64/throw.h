/* libgcc's functions that deliver an exception take their own frame apart to do it. */
#pragma once

#include "unwind/arch/arm_common/code.h"

/* Answers where the saved registers, and so the CFI, may already describe the handler. */
bool aarch64_throw_rule(struct code *code, struct code_site site, struct rule *rule);
