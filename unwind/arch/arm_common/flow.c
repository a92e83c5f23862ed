#include "unwind/arch/arm_common/flow.h"

#define MAX_PENDING 1024
#define NO_DEPTH 1 /* no real sp is odd */

static void *key_of(uint64_t address)
{
    return GUINT_TO_POINTER((unsigned)(address >> 1));
}

void flow_init(struct flow *flow, struct code *code, uint64_t start, unsigned budget)
{
    *flow = (struct flow){
        .instruction.condition = CONDITION_ALWAYS,
        .path = {.position.address = start, .saved = location_unknown()},
        .budget = budget,
        .code = code,
        .start = start,
        .running = true,
        .condition = CONDITION_ALWAYS,
        .visited = g_hash_table_new(NULL, NULL),
    };
    model_init(&flow->path.model);
}

void flow_clear(struct flow *flow)
{
    g_hash_table_unref(flow->visited);
    g_queue_clear_full(&flow->pending, g_free);
}

static int depth_of(const struct flow *flow, const struct path *path)
{
    struct location sp = path->model.value[flow->code->set->sp];

    return location_is_from(sp, flow->code->set->sp) ? sp.offset : NO_DEPTH;
}

static bool is_new(struct flow *flow, uint64_t address)
{
    void *depth;

    if (!g_hash_table_lookup_extended(flow->visited, key_of(address), NULL, &depth))
        return true;
    if (GPOINTER_TO_INT(depth) != NO_DEPTH && GPOINTER_TO_INT(depth) != depth_of(flow, &flow->path))
        flow->sp_varies = true;
    return false;
}

static void mark_data(struct flow *flow, uint64_t address, unsigned size)
{
    for (unsigned offset = 0; offset < size; offset += 2)
        g_hash_table_insert(flow->visited, key_of(address + offset), GINT_TO_POINTER(NO_DEPTH));
}

static void fork_to(struct flow *flow, uint64_t address, bool after_call)
{
    if (flow->pending.length >= MAX_PENDING || !is_new(flow, address))
        return;

    struct path *path = g_memdup2(&flow->path, sizeof *path);
    path->position = (struct position){.address = address};
    path->calls += after_call;
    (after_call ? g_queue_push_tail : g_queue_push_head)(&flow->pending, path);
}

/* The loads of a pool that follows a function may lie on none of the paths. */
static void fork_after_call(struct flow *flow)
{
    struct position position = flow->path.position;
    struct instruction next;

    code_decode(flow->code, &position, &next);

    uint64_t first = next.control == CONTROL_PADDING ? position.address : next.address;
    if (first & 2 || !code_is_literal(flow->code, first))
        fork_to(flow, next.address, true);
}

static void fork_to_cases(struct flow *flow)
{
    uint64_t table = flow->instruction.target;
    unsigned size = flow->instruction.table_entry_size;
    unsigned count = MAX(flow->path.case_count, 1);

    for (unsigned offset = 0; offset < count * size; offset += size) {
        uint32_t word = code_word(flow->code, (table & ~UINT64_C(1)) + offset);
        unsigned distance = size == 4 ? offset : 2 * bits(word >> offset % 2 * 8, size * 8 - 1, 0);

        /* The comparison was not this table's if the table runs into its own cases. */
        if (size < 4 && distance <= offset)
            break;
        if (size < 4)
            count = MIN(count, distance / size);
        fork_to(flow, table + distance, false);
    }
    if (size < 4)
        mark_data(flow, table, count * size);
}

/* Instructions under one condition, such as `addeq sp, #8; popeq {pc}`, run together or not. */
static void execute(struct flow *flow)
{
    const struct instruction *instruction = &flow->instruction;
    struct path *path = &flow->path;

    if (instruction->condition != flow->condition && instruction->condition != CONDITION_ALWAYS)
        flow->skipped = path->model;
    flow->condition = instruction->condition;
    model_execute(&path->model, flow->code->set, instruction);
    mark_data(flow, instruction->literal, instruction->literal_size);
    if (instruction->case_count)
        path->case_count = instruction->case_count;
    if (instruction->control < CONTROL_CALL)
        return;

    if (instruction->control == CONTROL_CALL)
        fork_after_call(flow);
    else if (instruction->control == CONTROL_JUMP)
        fork_to(flow, instruction->target, false);
    else if (instruction->control == CONTROL_TABLE)
        fork_to_cases(flow);

    flow->running = flow->condition != CONDITION_ALWAYS;
    if (flow->running)
        path->model = flow->skipped;
    flow->condition = CONDITION_ALWAYS;
}

static bool resume_pending(struct flow *flow)
{
    g_autofree struct path *path = g_queue_pop_head(&flow->pending);

    if (!path)
        return false;
    flow->path = *path;
    flow->condition = CONDITION_ALWAYS;
    flow->running = true;
    return true;
}

bool flow_next(struct flow *flow)
{
    struct position *position = &flow->path.position;

    if (flow->steps == flow->budget)
        return false;
    if (flow->running)
        execute(flow);
    while (!flow->running || !is_new(flow, position->address))
        if (!resume_pending(flow))
            return false;

    flow->steps++;
    g_hash_table_insert(flow->visited, key_of(position->address),
                        GINT_TO_POINTER(depth_of(flow, &flow->path)));
    code_decode(flow->code, position, &flow->instruction);
    return true;
}

void flow_prune(struct flow *flow)
{
    flow->running = false;
}

struct model flow_outcome(const struct flow *flow)
{
    struct model model = flow->path.model;

    model_execute(&model, flow->code->set, &flow->instruction);
    return model;
}
