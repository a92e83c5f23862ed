#include "collectors/machine.h"

#include <glib.h>
#include <sys/utsname.h>

enum machine machine_from_name(const char *name)
{
    if (g_str_equal(name, "x86_64"))
        return MACHINE_X86_64;
    /* A 64-bit kernel calls itself armv8l to a program with the 32-bit personality. */
    if (g_str_equal(name, "aarch64") || g_str_equal(name, "arm64") || g_str_equal(name, "armv8l"))
        return MACHINE_AARCH64;
    return g_str_has_prefix(name, "arm") ? MACHINE_ARM : MACHINE_UNKNOWN;
}

enum machine machine_of_kernel(void)
{
    struct utsname system;
    return uname(&system) == 0 ? machine_from_name(system.machine) : MACHINE_UNKNOWN;
}

const struct machine_registers *machine_registers(enum machine machine)
{
    /* From each architecture's asm/perf_regs.h, of which a host has only its own. */
    static const struct machine_registers table[] = {
        [MACHINE_UNKNOWN] = {0},
        [MACHINE_X86_64] = {.mask = 0xff01ff, .sp = 7, .pc = 8},
        [MACHINE_AARCH64] = {.mask = 0x1ffffffff, .sp = 31, .pc = 32},
        [MACHINE_ARM] = {.mask = 0xffff, .sp = 13, .pc = 15},
    };
    return &table[machine];
}
