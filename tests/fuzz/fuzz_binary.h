#pragma once

#include <stddef.h>
#include <stdint.h>

/* Returns how many of the addresses that it tried have a rule. */
size_t fuzz_binary(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
