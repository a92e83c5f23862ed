/*
 * Wherever a function returns, sp points at its return address. Executing the code symbolically
 * from a site to a return therefore gives the rule for that site, with no need to know where the
 * function starts.
 */
#include "unwind/arch/x86_64/paths.h"
#include "unwind/arch/x86_64/x86_64.h"

#define MAX_INSTRUCTIONS 20000
#define MAX_CALLEE_INSTRUCTIONS 4000
#define STACK_ALIGNMENT 16

static bool callee_returns(struct code *code, uint64_t address)
{
    struct instruction call = code_instruction(code, address);
    if (call.operation != OP_CALL)
        return false;
    g_autoptr(Paths) paths =
        paths_new(code, instruction_target(&call, address), MAX_CALLEE_INSTRUCTIONS);
    while (paths_next(paths) && !paths->path.doubtful_calls)
        if (paths->instruction.operation == OP_RETURN)
            return true;
    return false;
}

/*
 * Past a call that never returns, a path runs into the next function and out of its return. Then
 * sp is as it was at the call, which the ABI's alignment rules out for a true return.
 */
static bool breaks_alignment(const struct path *path)
{
    struct value sp = path->machine.registers[RSP];
    return path->doubtful_calls && sp.origin == path->sp_at_call.origin &&
           (sp.offset + 8 - path->sp_at_call.offset) % STACK_ALIGNMENT;
}

/* An indirect jump is a tail call, rather than a switch, if a frame has just been taken down. */
static bool has_left_frame(const struct path *path)
{
    struct value sp = path->machine.registers[RSP];
    return sp.origin == path->lowest_sp.origin && sp.offset > path->lowest_sp.offset &&
           !(sp.origin == RSP && sp.offset < 0);
}

static enum certainty judge_exit(struct paths *paths, struct rule *rule)
{
    struct path *path = &paths->path;
    if (!machine_rule_at_start(&path->machine, rule) || (paths->sp_varies && rule->cfa.base == RSP))
        return CERTAINTY_NONE;
    /* Assembly calls its own helpers with sp as it is, and so does GCC a local leaf. */
    if (breaks_alignment(path) && !callee_returns(paths->code, path->first_call))
        return CERTAINTY_GUESS;
    if (paths->instruction.operation == OP_JUMP_INDIRECT && !has_left_frame(path))
        return CERTAINTY_GUESS;
    return CERTAINTY_SURE;
}

enum certainty x86_rule_from_return(struct binary *binary, struct code_site site, struct rule *rule)
{
    struct code *code = code_of(binary);
    if (!code)
        return CERTAINTY_NONE;
    g_autoptr(Paths) paths = paths_new(code, site.address, MAX_INSTRUCTIONS);
    if (site.is_return) {
        struct instruction call;
        x86_call_before(binary, site.address, &call);
        paths->path.doubtful_calls = 1;
        paths->path.sp_at_call = initial_value(RSP);
        paths->path.first_call = site.address - call.length;
    }

    enum certainty best = CERTAINTY_NONE;
    while (best != CERTAINTY_SURE && paths_next(paths)) {
        unsigned operation = paths->instruction.operation;
        if (operation < OP_JUMP_INDIRECT || operation > OP_RETURN)
            continue;
        struct rule found;
        enum certainty certainty = judge_exit(paths, &found);
        if (certainty > best) {
            best = certainty;
            *rule = found;
        }
    }
    return best;
}
