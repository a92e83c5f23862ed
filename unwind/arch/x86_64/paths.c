#include "unwind/arch/x86_64/paths.h"

#define MAX_WAITING 1024
#define MAX_CALLEE_INSTRUCTIONS 4000
#define STACK_ALIGNMENT 16

struct visit {
    uint64_t address; /* first, as the key */
    struct value sp;
    unsigned doubtful_calls, restarts;
};

struct paths *paths_new(struct code *code, uint64_t start, unsigned budget)
{
    struct paths *paths = g_new(struct paths, 1);
    paths->code = code;
    paths->budget = budget;
    paths->restarts = paths->joins = 0;
    paths->started = paths->stop_at_calls = paths->sp_varies = false;
    paths->waiting = g_array_new(FALSE, FALSE, sizeof(struct path));
    paths->after_calls = g_array_new(FALSE, FALSE, sizeof(struct path));
    paths->seen = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    paths->path = (struct path){.address = start, .lowest_sp = initial_value(RSP)};
    machine_init(&paths->path.machine, &paths->origins);
    return paths;
}

void paths_free(struct paths *paths)
{
    g_array_unref(paths->waiting);
    g_array_unref(paths->after_calls);
    g_hash_table_destroy(paths->seen);
    g_free(paths);
}

static void queue(GArray *list, const struct path *path, uint64_t address)
{
    if (list->len == MAX_WAITING)
        return;
    g_array_append_vals(list, path, 1);
    g_array_index(list, struct path, list->len - 1).address = address;
}

void paths_restart(struct paths *paths, const struct path *path)
{
    paths->path = *path;
    paths->started = false;
    paths->restarts++;
}

void paths_drop(struct paths *paths)
{
    paths->instruction = (struct instruction){.operation = OP_TRAP};
}

/* Notes that the current path has passed `address`. False if another has before. */
static bool visit(struct paths *paths, uint64_t address)
{
    struct visit now = {address, paths->path.machine.registers[RSP], paths->path.doubtful_calls,
                        paths->restarts};
    const struct visit *before = g_hash_table_lookup(paths->seen, &address);
    if (!before)
        g_hash_table_add(paths->seen, g_memdup2(&now, sizeof(now)));
    else if (before->doubtful_calls == now.doubtful_calls && before->sp.origin == now.sp.origin)
        paths->sp_varies |= before->sp.offset != now.sp.offset;
    paths->joins += before && before->restarts < now.restarts && value_equal(before->sp, now.sp);
    return !before;
}

static bool callee_returns(struct code *code, uint64_t address)
{
    struct instruction call = code_instruction(code, address);
    if (call.operation != OP_CALL)
        return false;
    g_autoptr(Paths) paths =
        paths_new(code, instruction_target(&call, address), MAX_CALLEE_INSTRUCTIONS);
    paths->stop_at_calls = true;
    while (paths_next(paths))
        if (paths->instruction.operation == OP_RETURN)
            return true;
    return false;
}

/*
 * The ABI aligns sp alike at every call, and 8 bytes off at an entry or a return. Past a call that
 * never returns, a path enters the next function with the wrong alignment. But assembly calls its
 * own helpers with sp as it is, and so does GCC a local leaf.
 */
static void check_alignment(struct paths *paths)
{
    struct path *path = &paths->path;
    unsigned operation = paths->instruction.operation;
    bool leaves = operation >= OP_JUMP_INDIRECT && operation <= OP_RETURN;
    struct value sp = path->machine.registers[RSP];
    if (path->doubtful_calls && !path->strayed &&
        (leaves || instruction_is_call(&paths->instruction)) &&
        sp.origin == path->sp_at_call.origin && sp.offset <= path->sp_at_call.offset &&
        (sp.offset + 8 * leaves - path->sp_at_call.offset) % STACK_ALIGNMENT)
        path->strayed = !callee_returns(paths->code, path->last_call);
}

static bool take_waiting(struct paths *paths)
{
    if (!paths->waiting->len) {
        GArray *empty = paths->waiting;
        paths->waiting = paths->after_calls;
        paths->after_calls = empty;
    }
    if (!paths->waiting->len)
        return false;
    paths->path = g_array_index(paths->waiting, struct path, paths->waiting->len - 1);
    g_array_set_size(paths->waiting, paths->waiting->len - 1);
    return true;
}

/* Executes the current instruction. False if the path goes no further for now. */
static bool advance(struct paths *paths)
{
    struct path *path = &paths->path;
    const struct instruction *instruction = &paths->instruction;
    uint64_t address = path->address, target = instruction_target(instruction, address);
    if (instruction->operation == OP_TRAP ||
        (instruction->operation >= OP_CALL && !visit(paths, address)) ||
        instruction->operation > OP_JUMP)
        return false;

    machine_execute(&path->machine, instruction);
    struct value sp = path->machine.registers[RSP];
    if (sp.origin != path->lowest_sp.origin || sp.offset < path->lowest_sp.offset)
        path->lowest_sp = sp;
    path->address = instruction->operation == OP_JUMP ? target : address + instruction->length;

    path->reloaded_sp |= instruction->operation == OP_LEAVE ||
                         (instruction->reg == RSP &&
                          (instruction->operation == OP_LOAD ||
                           (instruction->operation == OP_MOVE && instruction->base != RSP)));
    path->left_call &= instruction->operation == OP_PADDING;
    if (instruction->operation == OP_ADD)
        path->last_sum = instruction->reg + 1;
    else if (instruction->operation >= OP_CALL || instruction->reg + 1U == path->last_sum)
        path->last_sum = 0;

    if (instruction_is_call(instruction)) {
        path->doubtful_calls++;
        path->last_call = address;
        path->sp_at_call = sp;
        path->left_call = true;
        if (!paths->stop_at_calls)
            queue(paths->after_calls, path, path->address);
        return false;
    }
    if (instruction->operation == OP_BRANCH) {
        /* A loop goes round once more before it is left, which shows whether it moves sp. */
        bool loop = target <= address;
        queue(paths->waiting, path, loop ? path->address : target);
        path->address = loop ? target : path->address;
    }
    return true;
}

bool paths_next(struct paths *paths)
{
    if (!paths->budget || (paths->started && !advance(paths) && !take_waiting(paths)))
        return false;
    paths->started = true;
    paths->budget--;
    paths->instruction = code_instruction(paths->code, paths->path.address);
    if (paths->instruction.operation == OP_JUMP_INDIRECT &&
        paths->instruction.reg + 1U == paths->path.last_sum)
        paths->instruction.operation = OP_SWITCH;
    check_alignment(paths);
    return true;
}
