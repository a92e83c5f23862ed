/* The architectures that can be unwound, and a thread's registers on any of them. */
#pragma once

#include <stdint.h>

enum arch_id {
    ARCH_UNKNOWN,
    ARCH_X86_64,
    ARCH_AARCH64,
    ARCH_ARM,
};

#define REGISTER_COUNT 32

/*
 * General registers by DWARF number. perf does not report 32-bit Arm's status register, so
 * whether pc is in Thumb code has to come from the binary.
 */
struct registers {
    uint64_t pc;
    uint64_t value[REGISTER_COUNT];
    uint32_t known; /* bit n is set if value[n] is known */
};
