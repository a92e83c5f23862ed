#include <elf.h>
#include <glib.h>

#include "unwind/arch/aarch64/decode.h"
#include "unwind/arch/aarch64/throw.h"
#include "unwind/arch/arm_common/analysis.h"
#include "unwind/unwinder.h"

#define CODE_OF(binary_) (&(struct code){.set = &aarch64_instruction_set, .binary = (binary_)})

#define RT_SIGRETURN 139
/* In struct rt_sigframe: siginfo, then uc_mcontext in the ucontext, then the fault address. */
#define SIGNAL_REGISTERS_OFFSET (128 + 176 + 8)

#define HINT 0xd503201f /* nop, bti and others */
#define HINT_MASK 0xfffff01f
#define MOV_X0_X19 0xaa1303e0
#define CBNZ_X0 0xb5000000
#define CBNZ_X0_MASK 0xff00001f

/*
 * The authentication code fills the bits above the address space, whose size (36 to 52 bits) is a
 * choice of the kernel that no sample records. No real address is above the highest one in use.
 */
static uint64_t address_mask(const struct unwind_input *input)
{
    const struct address_space *space = input->space;
    uint64_t highest = input->registers.value[AARCH64_SP] & ((UINT64_C(1) << 52) - 1);

    if (space->count)
        highest |= space->mappings[space->count - 1].end - 1;
    return UINT64_MAX >> __builtin_clzll(highest | UINT32_MAX);
}

/* The vDSO has no tables for its trampoline, and what precedes an entry point is not its code. */
static bool idiom_rule(struct binary *binary, struct code_site site, struct rule *rule)
{
    struct code *code = CODE_OF(binary);

    if (!is_in_trampoline(code, site.address, site.is_return, RT_SIGRETURN))
        return root_rule(code, site.address, site.is_return, rule);
    signal_frame_rule(&architecture_aarch64, SIGNAL_REGISTERS_OFFSET, rule);
    return true;
}

static bool checked_eh_frame_rule(struct binary *binary, struct code_site site, struct rule *rule)
{
    struct code *code = CODE_OF(binary);

    return aarch64_throw_rule(code, site, rule) ||
           analysis_checked_cfi(code, site.address, site.is_return, eh_frame_rule, rule);
}

static bool checked_debug_frame_rule(struct binary *binary, struct code_site site,
                                     struct rule *rule)
{
    return analysis_checked_cfi(CODE_OF(binary), site.address, site.is_return, debug_frame_rule,
                                rule);
}

static bool analyse(struct binary *binary, struct code_site site, struct rule *rule)
{
    return site.address % 4 == 0 &&
           analysis_rule(CODE_OF(binary), site.address, site.is_return, NULL, rule);
}

static bool follows_call(struct binary *binary, struct code_site site)
{
    return site.address % 2 == 0 && code_follows_call(CODE_OF(binary), site.address);
}

/* glibc's __startcontext: on to the next context, if there is one. */
static bool ends_coroutine(struct binary *binary, struct code_site site)
{
    struct code *code = CODE_OF(binary);

    bool has_landing_pad = (code_word(code, site.address) & HINT_MASK) == HINT;
    uint64_t address = site.address + (has_landing_pad ? 4 : 0);

    return code_word(code, address) == MOV_X0_X19 &&
           (code_word(code, address + 4) & CBNZ_X0_MASK) == CBNZ_X0;
}

static bool function_start(struct binary *binary, uint64_t address, uint64_t *start)
{
    struct extent gap = cfi_gap_at(binary, address);

    if (!code_function_start(CODE_OF(binary), address & ~UINT64_C(3), start))
        return false;
    *start = MAX(*start, gap.start);
    return true;
}

static enum jit_finding jit_rule(const struct jit_frame *frame, struct rule *rule)
{
    return jit_record_rule(&aarch64_instruction_set, frame, rule);
}

static const char *const register_names[] = {
    "x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",  "x10",
    "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
    "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "lr",  "sp",
};

static rule_source_fn *const sources[] = {
    arm_go_rule, idiom_rule, checked_eh_frame_rule, checked_debug_frame_rule, analyse, NULL,
};

const struct architecture architecture_aarch64 = {
    .id = ARCH_AARCH64,
    .elf_machine = EM_AARCH64,
    .word_size = 8,
    .register_count = G_N_ELEMENTS(register_names),
    .sp = AARCH64_SP,
    .fp = AARCH64_FP,
    .link_register = AARCH64_LR,
    .register_names = register_names,
    .instruction_set = &aarch64_instruction_set,
    .address_mask = address_mask,
    .sources = sources,
    .analyse = analyse,
    .follows_call = follows_call,
    .ends_coroutine = ends_coroutine,
    .function_start = function_start,
    .jit_rule = jit_rule,
};
