/*
 * Rules from the instructions themselves, for both Arm architectures. Addresses have the Thumb
 * bit. Compilers save lr before any call and restore it before they return, so the frame can be
 * read off from either end of the function.
 */
#pragma once

#include "unwind/arch/arm_common/code.h"

/* `body` is what tables say about the function once its frame is complete, or NULL. */
bool analysis_rule(struct code *code, uint64_t address, bool is_return, const struct rule *body,
                   struct rule *rule);

/*
 * Asks `cfi`, and corrects its answer where the code proves it wrong: Clang before 15 describes
 * no epilogue, and on aarch64 describes a prologue only once it is over.
 */
bool analysis_checked_cfi(struct code *code, uint64_t address, bool is_return, rule_source_fn *cfi,
                          struct rule *rule);

/*
 * For a function that never returns. `pc` is unknown if its return address is gone and cannot be
 * deduced. The first use reads the whole binary.
 */
bool sole_caller_rule(struct code *code, uint64_t address, bool is_return, struct rule *rule);

rule_source_fn arm_go_rule;

bool is_in_entry(struct code *code, uint64_t address, bool is_return);

/* The program's entry point, and the code around clone's system call. */
bool root_rule(struct code *code, uint64_t address, bool is_return, struct rule *rule);

/* Whether the site is in `mov <number register>, #number; svc`, or the kernel is running that. */
bool is_in_trampoline(struct code *code, uint64_t address, bool is_return, int32_t number);

/* The registers are words in a row from sp + `offset`, followed by pc. */
void signal_frame_rule(const struct architecture *arch, int32_t offset, struct rule *rule);

bool code_follows_call(struct code *code, uint64_t address);

/* The start of the function that has an instruction at or around `address`. */
bool code_function_start(struct code *code, uint64_t address, uint64_t *start);

/* Follows a record of the caller's frame pointer and then lr, unless the code at pc has none. */
enum jit_finding jit_record_rule(const struct instruction_set *set, const struct jit_frame *frame,
                                 struct rule *rule);
