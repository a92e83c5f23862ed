/* libgcc's functions that deliver an exception take their own frame apart to do it. */
#pragma once

#include "unwind/arch/arm_common/code.h"

/* Corrects the CFI's `rule` for a site at which the saved registers may be the handler's. */
void aarch64_correct_throw(struct code *code, struct code_site site, struct rule *rule);
