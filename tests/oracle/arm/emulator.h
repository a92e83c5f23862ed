/* A program under qemu-user, driven through its gdb stub. Any failure ends the test program. */
#pragma once

#include <stdio.h>

#include "tests/oracle/space.h"

/* The stub numbers signals as gdb does. */
enum {
    GDB_SIGTRAP = 5,
    GDB_SIGURG = 16,
    GDB_SIGUSR1 = 30,
    GDB_SIGUSR2 = 31,
};

struct emulator {
    enum arch_id arch;
    pid_t pid;
    FILE *replies;
    struct registers registers; /* at the last stop */
    bool thumb;
    int signal; /* which caused the last stop, or 0 once the program has ended */
    int status;
};

/* Stops before the first instruction. `command` starts with any options for QEMU. */
void emulator_start(struct emulator *emulator, enum arch_id arch, char **command);
void emulator_end(struct emulator *emulator);

void emulator_step(struct emulator *emulator);

/* Delivers `signal` unless it is 0, and runs until any thread is at `address` or gets another. */
void emulator_run_to(struct emulator *emulator, uint64_t address, int signal);

size_t emulator_read(const struct emulator *emulator, uint64_t address, void *buffer, size_t size);
uint64_t emulator_read_word(const struct emulator *emulator, uint64_t address);

/* Replaces the mappings with the files that the program has mapped. */
void emulator_read_space(const struct emulator *emulator, struct space *space);
