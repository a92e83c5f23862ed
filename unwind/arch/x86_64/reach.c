/* Where control can get to from an instruction or a call, for the repair of skewed samples. */
#include <glib.h>

#include "unwind/arch/x86_64/paths.h"
#include "unwind/arch/x86_64/x86_64.h"

#define MAX_SKEW 24
#define MAX_SITES 512
#define MAX_INSTRUCTIONS 20000

static void add_site(GArray *sites, struct code_site site)
{
    for (guint i = 0; i < sites->len; i++) {
        const struct code_site *each = &g_array_index(sites, struct code_site, i);
        if (each->address == site.address && each->is_return == site.is_return)
            return;
    }
    g_array_append_val(sites, site);
}

bool x86_find_successors(struct binary *binary, struct code_site site, GArray *sites)
{
    struct code *code = code_of(binary);
    bool open = false;
    add_site(sites, site);
    /* Breadth first: `sites` is the queue. */
    for (guint depth = 0, next = 0; code && depth < MAX_SKEW && sites->len < MAX_SITES; depth++) {
        for (guint end = sites->len; next < end; next++) {
            site = g_array_index(sites, struct code_site, next);
            struct instruction instruction = code_instruction(code, site.address);
            unsigned operation = instruction.operation;
            if (site.is_return) {
                add_site(sites, (struct code_site){.address = site.address});
                continue;
            }
            if (!instruction_ends_flow(&instruction))
                add_site(sites, (struct code_site){site.address + instruction.length,
                                                   instruction_is_call(&instruction), false});
            if (operation == OP_BRANCH || operation == OP_JUMP)
                add_site(sites, (struct code_site){
                                    .address = instruction_target(&instruction, site.address)});
            open |= operation >= OP_SWITCH && operation <= OP_JUMP_IMPORT;
        }
    }
    return open;
}

static void add_function(struct binary *binary, uint64_t address, GArray *sites)
{
    uint64_t start;
    if (sites->len < MAX_SITES && binary_function_start(binary, address, &start))
        add_site(sites, (struct code_site){.address = start});
}

bool x86_find_callees(struct binary *binary, struct code_site site, GArray *sites)
{
    struct code *code = code_of(binary);
    struct instruction call;
    if (!code || !x86_call_before(binary, site.address, &call) || call.operation != OP_CALL)
        return true;
    uint64_t callee = site.address + call.offset;
    add_function(binary, callee, sites);

    g_autoptr(Paths) paths = paths_new(code, callee, MAX_INSTRUCTIONS);
    bool open = false;
    while (paths_next(paths)) {
        const struct path *path = &paths->path;
        unsigned operation = paths->instruction.operation;
        bool frameless = value_equal(path->machine.registers[RSP], initial_value(RSP));
        if (path->strayed)
            paths_drop(paths);
        else if (operation == OP_BRANCH || operation == OP_JUMP)
            add_function(binary, instruction_target(&paths->instruction, path->address), sites);
        else
            open |= operation == OP_JUMP_IMPORT || (frameless && operation == OP_JUMP_INDIRECT);
    }
    return open || !paths->budget;
}
