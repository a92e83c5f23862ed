/* x86-64's own sources of rules. */
#pragma once

#include "unwind/arch/x86_64/instruction.h"

/* from_return.c: follows the code from a site to where the function returns. */
enum certainty {
    CERTAINTY_NONE,
    CERTAINTY_GUESS,  /* the only ways out might be switches, or lie past a call that never returns
                       */
    CERTAINTY_LIKELY, /* an indirect jump, just after sp has moved up */
    CERTAINTY_SURE,
};
enum certainty x86_rule_from_return(struct binary *binary, struct code_site site,
                                    struct rule *rule);

/* from_entry.c: finds the function's entry, and follows the code from there to a site. */
rule_source_fn x86_rule_from_entry;
bool x86_function_start(struct binary *binary, uint64_t address, uint64_t *start);

/* idioms.c: code that starts processes, threads and coroutines, or returns from signals. */
rule_source_fn x86_sigreturn_rule, x86_root_rule;
bool x86_ends_coroutine(struct binary *binary, struct code_site site);

/* cfi.c */
rule_source_fn x86_eh_frame_rule, x86_debug_frame_rule;
bool x86_is_throwing(struct binary *binary, struct code_site site);

/* reach.c */
site_finder_fn x86_find_successors, x86_find_callees;

/* go.c */
rule_source_fn x86_go_rule;

/* jit.c */
enum jit_finding x86_jit_rule(const struct jit_frame *frame, struct rule *rule);
