#include "unwind/arch/x86_64/x86_64.h"

#include <elf.h>

static bool analyse(struct binary *binary, struct code_site site, struct rule *rule)
{
    if (x86_sigreturn_rule(binary, site, rule) || x86_root_rule(binary, site, rule))
        return true;
    struct rule guess;
    enum certainty certainty = x86_rule_from_return(binary, site, &guess);
    if (certainty != CERTAINTY_SURE && x86_rule_from_entry(binary, site, rule))
        return true;
    if (certainty != CERTAINTY_NONE)
        *rule = guess;
    return certainty != CERTAINTY_NONE;
}

/* If the first rule has failed for want of a register, only a rule by sp will do better. */
static bool second_opinion(struct binary *binary, struct code_site site, struct rule *rule)
{
    if (x86_is_throwing(binary, site) || !analyse(binary, site, rule))
        return false;
    struct rule by_sp;
    if (rule->kind == RULE_CALL && rule->cfa.base != RSP &&
        x86_rule_from_entry(binary, site, &by_sp))
        *rule = by_sp;
    return true;
}

static bool follows_call(struct binary *binary, struct code_site site)
{
    struct instruction call;
    return x86_call_before(binary, site.address, &call);
}

static const char *const register_names[X86_REGISTERS] = {
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp",
    "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15",
};

static rule_source_fn *const sources[] = {
    x86_eh_frame_rule, x86_sigreturn_rule, x86_go_rule, x86_debug_frame_rule, analyse, NULL,
};

const struct architecture architecture_x86_64 = {
    .id = ARCH_X86_64,
    .elf_machine = EM_X86_64,
    .word_size = 8,
    .register_count = X86_REGISTERS,
    .sp = RSP,
    .fp = RBP,
    .link_register = NO_REGISTER,
    .register_names = register_names,
    .sources = sources,
    .analyse = second_opinion,
    .follows_call = follows_call,
    .ends_coroutine = x86_ends_coroutine,
    .function_start = x86_function_start,
    .jit_rule = x86_jit_rule,
    .find_successors = x86_find_successors,
    .find_callees = x86_find_callees,
};
