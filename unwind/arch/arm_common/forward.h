/* Finds a frame by running on from the site to a return: whatever that undoes is the frame. */
#pragma once

#include "unwind/arch/arm_common/code.h"

enum forward_result {
    FORWARD_NOTHING,
    FORWARD_FRAMELESS, /* no return, but no call either: an endless loop or an indirect jump */
    FORWARD_PROLOGUE,  /* no return, but lr has yet to be saved */
    FORWARD_RETURN,
};

/*
 * From an exact pc, crossing a call only if it saw lr being saved, which makes FORWARD_RETURN
 * certain. The lesser results set `rule` to a guess.
 */
enum forward_result forward_rule(struct code *code, uint64_t address, unsigned budget,
                                 struct rule *rule);

/* Assumes that calls return. */
bool forward_rule_across_calls(struct code *code, uint64_t address, bool is_return, unsigned budget,
                               struct rule *rule);
