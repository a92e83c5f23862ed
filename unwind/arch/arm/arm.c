#include <elf.h>
#include <glib.h>

#include "unwind/arch/arm/decode.h"
#include "unwind/arch/arm/exidx.h"
#include "unwind/arch/arm/mode.h"
#include "unwind/arch/arm_common/analysis.h"
#include "unwind/target.h"

#define CODE_OF(binary_) (&(struct code){.set = &arm_instruction_set, .binary = (binary_)})

#define SIGRETURN 119
#define RT_SIGRETURN 173
/* Offsets in struct sigframe. In rt_sigframe, siginfo comes before it. */
#define SIGNAL_REGISTERS_OFFSET 32
#define SIGNAL_VFP_OFFSET 232
#define SIGINFO_SIZE 128
#define VFP_MAGIC 0x56465001
#define DUMMY_MAGIC 0xb0d9ed01 /* comes first if the kernel knows of iWMMXt */

#define THROW_FRAME_SIZE 72
#define MOVS_R0_R4 0xe1b00004
#define BNE 0x1a

static uint64_t address_with_mode(struct code *code, struct code_site site)
{
    uint64_t address =
        site.address | (site.is_return ? site.mode : arm_is_thumb(code, site.address));

    /* While the kernel turns the floating-point unit on, pc is inside the instruction that asked.
     */
    if (!site.is_return && address & 1 && (code_word(code, address - 2) & 0xec00) == 0xec00 &&
        thumb_is_second_half(code, address))
        return address - 2;
    return address;
}

static bool idiom_rule(struct code *code, uint64_t address, bool is_return, struct rule *rule)
{
    bool has_siginfo = is_in_trampoline(code, address, is_return, RT_SIGRETURN);

    if (!has_siginfo && !is_in_trampoline(code, address, is_return, SIGRETURN))
        return root_rule(code, address, is_return, rule);
    signal_frame_rule(&architecture_arm, SIGNAL_REGISTERS_OFFSET + has_siginfo * SIGINFO_SIZE,
                      rule);
    return true;
}

/*
 * libgcc's _Unwind_RaiseException and its like save every register in a block, and end by
 * reloading lr. The search for a handler works on a copy, but the delivery overwrites the block
 * with the registers of outer frames, and the return address is then gone.
 */
static bool throw_rule(struct code *code, struct code_site site, struct rule *rule)
{
    if (!site.is_return || code_word(code, site.address) != (site.mode ? 0xe040f8dd : 0xe59de040) ||
        code_word(code, site.address + 4) != (site.mode ? 0x4770b012 : 0xe28dd048))
        return false;
    *rule = RULE_INIT(RULE_CALL, SOURCE_ANALYSIS);
    rule->flags = RULE_IF_INTACT;
    rule->cfa = location_value(ARM_SP, THROW_FRAME_SIZE);
    rule->registers[ARM_SP] = location_memory(BASE_CFA, -12);
    rule->registers[ARM_LR] = location_memory(BASE_CFA, -8);
    rule->pc = location_memory(BASE_CFA, -4);
    return true;
}

/* One source for all, since each needs the mode. */
static bool find_rule(struct binary *binary, struct code_site site, struct rule *rule)
{
    struct code *code = CODE_OF(binary);
    uint64_t address = address_with_mode(code, site);
    struct rule body;

    return throw_rule(code, site, rule) || idiom_rule(code, address, site.is_return, rule) ||
           analysis_checked_cfi(code, address, site.is_return, eh_frame_rule, rule) ||
           analysis_checked_cfi(code, address, site.is_return, debug_frame_rule, rule) ||
           analysis_rule(code, address, site.is_return,
                         exidx_rule(binary, site, &body) ? &body : NULL, rule);
}

static bool analyse(struct binary *binary, struct code_site site, struct rule *rule)
{
    struct code *code = CODE_OF(binary);

    return throw_rule(code, site, rule) ||
           analysis_rule(code, address_with_mode(code, site), site.is_return, NULL, rule);
}

static bool follows_call(struct binary *binary, struct code_site site)
{
    return code_follows_call(CODE_OF(binary), site.address | site.mode);
}

/* glibc's __startcontext: on to the next context, if there is one. */
static bool ends_coroutine(struct binary *binary, struct code_site site)
{
    struct code *code = CODE_OF(binary);

    return code_word(code, site.address) == MOVS_R0_R4 &&
           code_word(code, site.address + 4) >> 24 == BNE;
}

static bool function_start(struct binary *binary, uint64_t address, uint64_t *start)
{
    struct code *code = CODE_OF(binary);
    uint64_t word = address & ~UINT64_C(3);

    if (!code_function_start(code, arm_is_thumb(code, word) ? address | 1 : word, start))
        return false;
    *start &= ~UINT64_C(1);
    return true;
}

/*
 * A handler installed without a restorer returns to [sigpage], which is no ELF file. Its frame is
 * known by the tag on the floating-point registers.
 */
static enum jit_finding jit_rule(const struct jit_frame *frame, struct rule *rule)
{
    for (int32_t skipped = 0; skipped <= SIGINFO_SIZE; skipped += SIGINFO_SIZE) {
        uint64_t tag;

        if (target_read_word(frame->input, frame->sp + skipped + SIGNAL_VFP_OFFSET, 4, &tag) &&
            (tag == VFP_MAGIC || tag == DUMMY_MAGIC)) {
            signal_frame_rule(&architecture_arm, SIGNAL_REGISTERS_OFFSET + skipped, rule);
            return JIT_PLAUSIBLE;
        }
    }
    /* Thumb code has no fixed place for its frame record. */
    if (frame->site.mode || frame->site.address % 4)
        return JIT_UNSURE;
    return jit_record_rule(&arm_instruction_set, frame, rule);
}

static const char *const register_names[] = {
    "r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "ip", "sp", "lr",
};

static rule_source_fn *const sources[] = {arm_go_rule, find_rule, NULL};

const struct architecture architecture_arm = {
    .id = ARCH_ARM,
    .elf_machine = EM_ARM,
    .word_size = 4,
    .register_count = G_N_ELEMENTS(register_names),
    .sp = ARM_SP,
    .fp = ARM_FP,
    .link_register = ARM_LR,
    .mode_mask = 1,
    .register_names = register_names,
    .instruction_set = &arm_instruction_set,
    .sources = sources,
    .analyse = analyse,
    .follows_call = follows_call,
    .ends_coroutine = ends_coroutine,
    .function_start = function_start,
    .jit_rule = jit_rule,
};
