/*
 * Wherever a function returns, sp points at its return address. Executing the code symbolically
 * from a site to a return therefore gives the rule for that site, with no need to know where the
 * function starts.
 */
#include <string.h>

#include "unwind/arch/x86_64/paths.h"
#include "unwind/arch/x86_64/x86_64.h"

#define MAX_INSTRUCTIONS 20000
#define PUSH_FROM_GOT_LENGTH 6

/* An indirect jump is more likely a tail call than a switch if a frame has just been taken down. */
static bool has_left_frame(const struct path *path)
{
    struct value sp = path->machine.registers[RSP];
    return sp.origin == path->lowest_sp.origin && sp.offset > path->lowest_sp.offset &&
           !(sp.origin == RSP && sp.offset < 0);
}

/* A PLT pushes two words for the dynamic linker, which drops them before it goes on. */
static void drop_resolver_arguments(struct binary *binary, struct path *path)
{
    static const uint8_t push_from_got[] = {0xff, 0x35};
    uint8_t bytes[sizeof(push_from_got)] = {0};
    binary_read(binary, path->address - PUSH_FROM_GOT_LENGTH, bytes, sizeof(bytes));
    if (!memcmp(bytes, push_from_got, sizeof(bytes)))
        path->machine.registers[RSP] = value_plus(path->machine.registers[RSP], 16);
}

static enum certainty judge_exit(struct binary *binary, struct paths *paths, struct rule *rule)
{
    struct path *path = &paths->path;
    if (paths->instruction.operation == OP_JUMP_IMPORT)
        drop_resolver_arguments(binary, path);
    if (!machine_rule_at_start(&path->machine, rule) || (paths->sp_varies && !path->reloaded_sp))
        return CERTAINTY_NONE;
    if (path->strayed)
        return CERTAINTY_GUESS;
    if (paths->instruction.operation == OP_JUMP_INDIRECT)
        return has_left_frame(path) ? CERTAINTY_LIKELY : CERTAINTY_GUESS;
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
        paths->path.left_call = true;
        paths->path.sp_at_call = initial_value(RSP);
        paths->path.last_call = site.address - call.length;
    }

    struct extent part;
    if (!cfi_function_at(binary, code_site_inside(site), &part))
        part = cfi_gap_at(binary, code_site_inside(site));

    enum certainty best = CERTAINTY_NONE;
    unsigned calls_to_switch = UINT_MAX;
    while (best != CERTAINTY_SURE && paths_next(paths)) {
        const struct path *path = &paths->path;
        if (path->left_call && extent_holds(part, path->last_call) &&
            !extent_holds(part, path->address))
            paths_drop(paths);
        unsigned operation = paths->instruction.operation;
        if (operation == OP_SWITCH || operation == OP_JUMP_INDIRECT)
            calls_to_switch = MIN(calls_to_switch, paths->path.doubtful_calls);
        if (operation < OP_JUMP_INDIRECT || operation > OP_RETURN)
            continue;
        struct rule found;
        enum certainty certainty = judge_exit(binary, paths, &found);
        /* If the true way out is behind a switch, this may be its default's call to abort(). */
        if (paths->path.doubtful_calls > calls_to_switch && certainty > CERTAINTY_LIKELY) {
            *rule = found;
            return CERTAINTY_LIKELY;
        }
        if (certainty > best) {
            best = certainty;
            *rule = found;
        }
    }
    return best;
}
