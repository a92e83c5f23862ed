#include "unwind/arch/aarch64/throw.h"

#include "unwind/arch/aarch64/decode.h"
#include "unwind/arch/arm_common/flow.h"

#define MAX_INSTRUCTIONS 64
#define INSTALLING_CALLS 2    /* one copies the handler's registers, one tells a debugger */
#define CONTEXT_RA_OFFSET 792 /* in struct _Unwind_Context, after 98 registers and the CFA */

#define RET 0xd65f03c0
#define ADD_TO_SP 0x8b2063ff /* add sp, sp, xn */
#define ADD_TO_SP_MASK 0xffe0ffff

/* __builtin_eh_return() ends by adding a register to sp. */
static bool is_installing(struct code *code, struct code_site site)
{
    SCOPED_FLOW flow;

    flow_init(&flow, code, site.address, MAX_INSTRUCTIONS);
    while (flow_next(&flow) && flow.path.calls + site.is_return <= INSTALLING_CALLS)
        if (flow.instruction.control == CONTROL_RETURN &&
            flow.path.model.value[AARCH64_SP].kind == LOCATION_UNKNOWN)
            return true;
    return false;
}

/* The first call fills in a context in the frame, and is passed that and the CFA. */
static struct location return_address_copy(struct code *code, uint64_t address)
{
    struct extent function;
    SCOPED_FLOW flow;
    const struct location *value = flow.path.model.value;
    bool has_start = cfi_function_at(code->binary, address, &function);

    flow_init(&flow, code, has_start ? function.start : 0, MAX_INSTRUCTIONS);
    while (flow_next(&flow) && flow.path.calls == 0)
        if (flow.instruction.control == CONTROL_CALL && location_is_from(value[0], AARCH64_SP) &&
            location_equal(value[1], location_value(AARCH64_SP, 0)))
            return location_memory(BASE_CFA, offset_add(value[0].offset, CONTEXT_RA_OFFSET));
    return location_unknown();
}

/* No other function saves the registers of a result. */
static bool throws(const struct rule *rule)
{
    return rule->kind == RULE_CALL && rule->registers[0].kind == LOCATION_MEMORY &&
           rule->registers[1].kind == LOCATION_MEMORY;
}

/* In the last two instructions, all but sp is the handler's. */
static bool leaving_rule(struct code *code, uint64_t address, struct rule *rule)
{
    bool at_return = code_word(code, address) == RET;
    uint64_t add = address - (at_return ? 4 : 0);
    uint32_t word = code_word(code, add);

    if ((word & ADD_TO_SP_MASK) != ADD_TO_SP ||
        !eh_frame_rule(code->binary, (struct code_site){.address = add - 4}, rule) || !throws(rule))
        return false;
    *rule = RULE_INIT(RULE_SIGNAL, SOURCE_ANALYSIS);
    rule->cfa = location_value(AARCH64_SP, 0);
    rule->cfa_index = bits(word, 20, 16);
    rule->cfa_scale = !at_return;
    rule->pc = location_value(AARCH64_LR, 0);
    return true;
}

bool aarch64_throw_rule(struct code *code, struct code_site site, struct rule *rule)
{
    if (!site.is_return && leaving_rule(code, site.address, rule))
        return true;
    if (!is_installing(code, site) || !eh_frame_rule(code->binary, site, rule) || !throws(rule))
        return false;
    for (unsigned reg = 0; reg < AARCH64_SP; reg++)
        rule->registers[reg] = location_unknown();
    rule->pc = return_address_copy(code, code_site_inside(site));
    return true;
}
