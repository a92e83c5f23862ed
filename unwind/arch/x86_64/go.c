/* What Go's tables leave out on x86-64, read from the code. */
#include <glib.h>

#include "unwind/arch/x86_64/x86_64.h"
#include "unwind/go/pclntab.h"

#define MAX_SWITCH_FUNCTION_BYTES 4096

/* Whether an instruction before `site`, since the last way out, sets sp from anything else. */
static bool has_moved_sp(struct code *code, const struct go_function *function, uint64_t site)
{
    bool moved = false, calls_since = false;
    uint64_t address = function->code.start;
    if (site - address > MAX_SWITCH_FUNCTION_BYTES)
        return true;
    while (address < site) {
        struct instruction instruction = code_instruction(code, address);
        bool sets_sp = instruction.reg == RSP &&
                       (instruction.operation == OP_LOAD ||
                        (instruction.operation == OP_MOVE && instruction.base != RSP));
        if (sets_sp || instruction.clobbers >> RSP & 1) {
            /* The way back comes after the call that the switch was made for. */
            moved = !(moved && calls_since && sets_sp);
            calls_since = false;
        }
        calls_since |= instruction_is_call(&instruction);
        address += instruction.length;
    }
    return moved;
}

static bool calls_switch(struct binary *binary, uint64_t return_address)
{
    struct instruction call;
    struct go_function callee;
    return x86_call_before(binary, return_address, &call) && call.operation == OP_CALL &&
           go_function_at(binary, return_address + call.offset, &callee) &&
           callee.flags & GO_WRITES_SP;
}

bool x86_go_rule(struct binary *binary, struct code_site site, struct rule *rule)
{
    struct go_function function;
    struct code *code;
    if (!go_function_at(binary, code_site_inside(site), &function) || !(code = code_of(binary)))
        return false;
    bool moved = function.flags & GO_WRITES_SP && has_moved_sp(code, &function, site.address);
    if (!go_function_rule(binary, &function, site, moved, rule))
        return false;
    if (site.is_return && calls_switch(binary, site.address))
        rule->flags |= RULE_CALLS_SWITCH;

    /* A new thread's first samples come from the kernel, just after its clone. */
    if (function.flags & GO_WRITES_SP && !moved && !site.is_return &&
        code_instruction(code, site.address - 2).operation == OP_SYSCALL)
        rule->flags |= RULE_OR_ROOT;

    /* Up to Go 1.20 a prologue makes the frame first, and saves rbp in it next. */
    struct instruction next = code_instruction(code, site.address);
    if (!site.is_return && next.operation == OP_STORE && next.reg == RBP && next.base == RSP)
        rule->registers[RBP] = (struct location){.kind = LOCATION_SAME};
    return true;
}
