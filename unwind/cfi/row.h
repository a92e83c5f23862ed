/*
 * The instructions of a CIE and an FDE that make one row of the table, with addresses and
 * remembered states taken out. Thousands of functions come down to the same few hundred of these.
 */
#pragma once

#include "unwind/cfi/entry.h"

/*
 * Appends those of `code` that hold `distance` bytes into the function. Returns false for any that
 * libdw is not to be given: it allocates by the highest register named, and checks little.
 * Sets `*has_expression` if there is one, which may depend on the address.
 */
bool cfi_select_row(const struct cie *cie, struct cursor code, uint64_t distance, GString *row,
                    bool *has_expression);
