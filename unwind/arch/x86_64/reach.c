/* Where control can get to from an instruction or a call, for the repair of skewed samples. */
#include <glib.h>

#include "unwind/arch/x86_64/paths.h"
#include "unwind/arch/x86_64/x86_64.h"

#define MAX_SKEW 24
#define MAX_SITES 512
#define MAX_INSTRUCTIONS 20000

static int add_site(GArray *sites, uint64_t address, bool is_return, int call)
{
    for (guint i = 0; i < sites->len; i++) {
        const struct reached_site *each = &g_array_index(sites, struct reached_site, i);
        if (each->site.address == address && each->site.is_return == is_return &&
            each->call == call)
            return (int)i;
    }
    struct reached_site reached = {.site = {.address = address, .is_return = is_return},
                                   .call = (int16_t)call};
    g_array_append_val(sites, reached);
    return (int)sites->len - 1;
}

/* Returns true if control leaves the sampled function for somewhere unseen. */
static bool add_successors(struct code *code, struct reached_site from, GArray *sites)
{
    uint64_t address = from.site.address;
    if (from.site.is_return) {
        add_site(sites, address, false, from.call);
        return false;
    }
    struct instruction instruction = code_instruction(code, address);
    unsigned operation = instruction.operation;
    int call = from.call;
    if (instruction_is_call(&instruction))
        call = add_site(sites, address + instruction.length, true, from.call);
    else if (!instruction_ends_flow(&instruction))
        add_site(sites, address + instruction.length, false, call);
    if (operation == OP_BRANCH || operation == OP_JUMP || operation == OP_CALL)
        add_site(sites, instruction_target(&instruction, address), false, call);

    bool unseen = operation == OP_CALL_INDIRECT || instruction_jumps_unseen(&instruction);
    if (unseen && call >= 0)
        g_array_index(sites, struct reached_site, call).callee_unseen = true;
    return unseen && call < 0;
}

bool x86_find_successors(struct binary *binary, struct code_site site, GArray *sites)
{
    struct code *code = code_of(binary);
    bool open = false;
    add_site(sites, site.address, false, -1);
    /* Breadth first: `sites` is the queue. */
    for (guint depth = 0, next = 0; code && depth < MAX_SKEW; depth++)
        for (guint end = sites->len; next < end && sites->len < MAX_SITES; next++)
            open |= add_successors(code, g_array_index(sites, struct reached_site, next), sites);
    return open;
}

static void add_function(struct binary *binary, uint64_t address, GArray *sites)
{
    uint64_t start;
    if (sites->len < MAX_SITES && binary_function_start(binary, address, &start))
        add_site(sites, start, false, -1);
}

bool x86_find_callees(struct binary *binary, struct code_site site, GArray *sites)
{
    struct code *code = code_of(binary);
    struct instruction call;
    if (!code || !x86_call_before(binary, site.address, &call) || call.operation != OP_CALL)
        return true;
    uint64_t callee = site.address + call.offset;
    add_function(binary, callee, sites);
    struct extent function;
    bool bounded = cfi_function_at(binary, callee, &function);

    g_autoptr(Paths) paths = paths_new(code, callee, MAX_INSTRUCTIONS);
    bool open = false;
    while (paths_next(paths)) {
        const struct path *path = &paths->path;
        unsigned operation = paths->instruction.operation;
        uint64_t target = instruction_target(&paths->instruction, path->address);
        bool frameless = value_equal(path->machine.registers[RSP], initial_value(RSP));
        if (path->strayed)
            paths_drop(paths);
        else if ((operation == OP_BRANCH || operation == OP_JUMP) &&
                 (bounded ? !extent_holds(function, target) : frameless))
            add_function(binary, target, sites);
        else
            /* Even with sp moved: V8 shifts the arguments before its tail calls. */
            open |= instruction_jumps_unseen(&paths->instruction);
    }
    return open || !paths->budget;
}
