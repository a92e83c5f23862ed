/*
 * Has the kernel name its own addresses, modules and BPF programs included, which for the few
 * hundred in a profile is far cheaper than reading /proc/kallsyms. Runs in the privileged helper.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define KERNEL_NAME_SIZE 128

/* A function's bare name, cut to fit; empty if the address has none. */
struct kernel_name {
    char text[KERNEL_NAME_SIZE];
};

struct kernel_names;

/* Both return 0 or a negative errno. */
int kernel_names_new(struct kernel_names **names);
void kernel_names_free(struct kernel_names *names);

int kernel_names_look_up(struct kernel_names *names, const uint64_t *addresses, size_t count,
                         struct kernel_name *found);
