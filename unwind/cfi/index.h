/* Finding the FDE for an address, in .eh_frame or .debug_frame. */
#pragma once

#include "unwind/cfi/entry.h"

/* Their state is a struct cfi_index, or NULL if the binary has no such section. */
extern const struct binary_part eh_frame_part, debug_frame_part;

/* The FDE is valid until the binary's next look-up. */
bool cfi_find_fde(struct binary *binary, const struct binary_part *part, uint64_t address,
                  struct fde *fde);
