/*
 * DWARF expressions, reduced once to the forms that a rule can hold, so that the walk needs no
 * interpreter. Those forms cover what compilers, linkers and hand-written assembly emit.
 */
#pragma once

#include <elfutils/libdw.h>

#include "unwind/architecture.h"

struct expression_context {
    const struct architecture *arch;
    uint64_t pc; /* a constant here, which is how a PLT's expression folds away */
    unsigned pc_column;
};

/* Sets the rule's CFA. False if it takes some other form. */
bool expression_to_cfa(const struct expression_context *context, const Dwarf_Op *ops, size_t count,
                       struct rule *rule);

/* `ops` is what dwarf_frame_register() gives. */
struct location expression_to_location(const struct expression_context *context,
                                       const Dwarf_Op *ops, size_t count);
