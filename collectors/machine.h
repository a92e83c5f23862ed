/* The kind of kernel that took a sample, which decides how perf numbers its registers. */
#pragma once

#include <stdint.h>

enum machine {
    MACHINE_UNKNOWN,
    MACHINE_X86_64,
    MACHINE_AARCH64,
    MACHINE_ARM,
};

struct machine_registers {
    uint64_t mask; /* the general registers and the program counter */
    unsigned sp, pc;
};

/* `name` is as uname reports it. */
enum machine machine_from_name(const char *name);

/* The running kernel's, which need not be the one that this program was built for. */
enum machine machine_of_kernel(void);

const struct machine_registers *machine_registers(enum machine machine);
