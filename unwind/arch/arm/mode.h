/* Whether an address is in Arm or Thumb code, which perf does not say of a sampled pc. */
#pragma once

#include "unwind/arch/arm_common/code.h"

/* From mapping symbols, or else from the code. */
bool arm_is_thumb(struct code *code, uint64_t address);

/* From the code alone. */
bool arm_looks_like_thumb(struct code *code, uint64_t address);

/* Whether an address in Thumb code is in the middle of a four-byte instruction. */
bool thumb_is_second_half(struct code *code, uint64_t address);
