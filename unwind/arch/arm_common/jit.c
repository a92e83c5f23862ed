/*
 * Until a JIT function has linked its frame record, and after it has unlinked it, the frame pointer
 * is the caller's, and following it would skip that caller unnoticed.
 */
#include "unwind/arch/arm_common/analysis.h"
#include "unwind/arch/arm_common/forward.h"
#include "unwind/target.h"

#define MAX_INSTRUCTIONS 32
#define MAX_FRAME_BYTES (1 << 20)

static bool record_rule(const struct architecture *arch, unsigned base, struct rule *rule)
{
    *rule = RULE_INIT(RULE_CALL, SOURCE_FRAME_POINTER);
    rule->cfa = location_value(base, 2 * arch->word_size);
    rule->pc = location_memory(BASE_CFA, -arch->word_size);
    for (unsigned reg = 0; reg < arch->register_count; reg++)
        if (reg != arch->sp)
            rule->registers[reg] = location_unknown();
    rule->registers[arch->fp] = location_memory(BASE_CFA, -2 * arch->word_size);
    return true;
}

static bool holds(const struct unwind_input *input, uint64_t address, uint64_t expected)
{
    uint64_t value;

    return target_read_word(input, address, architecture_by_id(input->arch)->word_size, &value) &&
           value == expected;
}

bool jit_record_rule(const struct instruction_set *set, const struct jit_frame *frame,
                     struct rule *rule)
{
    const struct unwind_input *input = frame->input;
    const struct architecture *arch = architecture_by_id(input->arch);
    bool has_record = frame->fp_known && frame->fp % arch->word_size == 0 &&
                      frame->fp - frame->sp <= MAX_FRAME_BYTES;

    if (frame->site.is_return)
        return has_record && record_rule(arch, arch->fp, rule);

    /* The sample's lr is this frame's only if the frame is the first. */
    uint64_t lr = frame->site.address == input->registers.pc ? input->registers.value[set->lr] : 0;
    if (lr && holds(input, frame->sp, frame->fp) && holds(input, frame->sp + arch->word_size, lr))
        return record_rule(arch, arch->sp, rule);
    if (!target_region(input, frame->site.address))
        return has_record && lr && holds(input, frame->fp + arch->word_size, lr) &&
               record_rule(arch, arch->fp, rule);

    struct code code = {.set = set, .input = input};
    return forward_rule(&code, frame->site.address, MAX_INSTRUCTIONS, rule) >= FORWARD_PROLOGUE ||
           (has_record && record_rule(arch, arch->fp, rule));
}
