/* What Go's tables leave out on Arm, read from the code. */
#include <string.h>

#include "unwind/arch/arm_common/analysis.h"
#include "unwind/go/pclntab.h"

static bool is_clone(struct binary *binary, const struct go_function *function)
{
    char name[GO_NAME_BYTES];

    return go_function_name(binary, function, name) && strcmp(name, "runtime.clone") == 0;
}

bool arm_go_rule(struct binary *binary, struct code_site site, struct rule *rule)
{
    struct go_function function, callee;

    if (!go_function_at(binary, code_site_inside(site), &function) ||
        !go_function_rule(binary, &function, site, function.flags & GO_WRITES_SP, rule))
        return false;

    struct code code = {.set = binary_architecture(binary)->instruction_set, .binary = binary};
    struct instruction before;
    code_decode(&code, &(struct position){.address = site.address - 4}, &before);
    if (site.is_return && before.control == CONTROL_CALL &&
        go_function_at(binary, before.target, &callee) && callee.flags & GO_WRITES_SP)
        rule->flags |= RULE_CALLS_SWITCH;
    /* A new thread's first samples come from the kernel, just after its clone. */
    if (before.control == CONTROL_SYSTEM_CALL && is_clone(binary, &function))
        rule->flags |= RULE_OR_ROOT;
    return true;
}
