/*
 * For code that shows no way out: a main loop, an interpreter, a call to exit(). Any instruction
 * that control does not fall into might be a function's entry. The true one is the nearest from
 * which the code keeps to the ABI and leads to the site.
 */
#include "unwind/arch/x86_64/paths.h"
#include "unwind/arch/x86_64/x86_64.h"

#define FIRST_WINDOW 512
#define LAST_WINDOW (128 * 1024)
#define MAX_INSTRUCTIONS 20000
#define MAX_TOTAL_INSTRUCTIONS 200000
#define FUNCTION_ALIGNMENT 16

struct search {
    struct code *code;
    uint64_t site;  /* inside the instruction to reach */
    uint64_t block; /* the nearest candidate, which a switch may be the only way into */
    unsigned budget;
    uint64_t entry;
    struct machine machine; /* at `site` */
};

struct trial {
    bool reached, has_frame, returns, has_switch;
    struct path at_switch;
};

static bool is_saved(const struct machine *machine, unsigned reg)
{
    for (size_t i = 0; i < machine->store_count; i++)
        if (value_equal(machine->stores[i].value, initial_value(reg)))
            return true;
    return value_equal(machine->registers[reg], initial_value(reg));
}

/* False for a state that only code entered in its middle can get into. */
static bool keeps_to_abi(const struct path *path, const struct instruction *instruction)
{
    struct value sp = path->machine.registers[RSP];
    if (sp.origin == RSP ? sp.offset > 0 : sp.origin < X86_REGISTERS)
        return false;
    if (instruction->operation == OP_RETURN || instruction->operation == OP_JUMP_IMPORT)
        return value_equal(sp, initial_value(RSP));
    if (instruction->operation < OP_CALL)
        return true;
    for (unsigned reg = 0; reg < X86_REGISTERS; reg++)
        if (X86_CALLEE_SAVED >> reg & 1 && !is_saved(&path->machine, reg))
            return false;
    return !instruction_is_call(instruction) || !value_equal(sp, initial_value(RSP));
}

/* Follows every path. False if the start is no entry. */
static bool follow(struct search *search, struct paths *paths, struct trial *trial)
{
    while (paths_next(paths)) {
        const struct path *path = &paths->path;
        bool in_frame = !value_equal(path->machine.registers[RSP], initial_value(RSP));
        if (search->site - path->address < paths->instruction.length && !trial->reached) {
            trial->reached = true;
            search->machine = path->machine;
        }
        if (!keeps_to_abi(path, &paths->instruction)) {
            /* After a call, the fault may be that the call does not return. */
            if (!path->doubtful_calls)
                return false;
            paths_drop(paths);
        }
        trial->has_frame |= in_frame;
        trial->returns |= paths->instruction.operation == OP_RETURN;
        if (paths->instruction.operation == OP_JUMP_INDIRECT && in_frame && !trial->has_switch) {
            trial->has_switch = true;
            trial->at_switch = *path;
        }
        if (trial->reached && path->doubtful_calls)
            break;
    }
    return true;
}

static bool try_entry(struct search *search, uint64_t entry)
{
    unsigned budget = MIN(search->budget, MAX_INSTRUCTIONS);
    g_autoptr(Paths) paths = paths_new(search->code, entry, budget);
    struct trial trial = {0};
    bool is_entry = follow(search, paths, &trial) && (trial.has_frame || trial.returns);
    if (is_entry && !trial.reached && trial.has_switch) {
        trial.at_switch.address = search->block;
        paths_drop(paths);
        paths_add(paths, &trial.at_switch);
        is_entry = follow(search, paths, &trial);
    }
    search->budget -= budget - paths->budget;
    if (!is_entry || !trial.reached)
        return false;
    if (paths->sp_varies)
        search->machine.registers[RSP].origin = ORIGIN_UNKNOWN;
    search->machine.origins = NULL;
    search->entry = entry;
    return true;
}

/* Decoding falls into step with the true instructions within a few of them. */
static GArray *find_candidates(struct code *code, uint64_t from, uint64_t to, bool from_is_start)
{
    GArray *candidates = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    bool after_end = from_is_start, after_call = false;
    for (uint64_t address = from; address <= to;) {
        struct instruction instruction = code_instruction(code, address);
        if (instruction.operation != OP_PADDING) {
            /* What follows a call is suspect if it could start a frame, or is aligned. */
            bool starts_frame = instruction.operation == OP_PUSH ||
                                (instruction.operation == OP_MOVE && instruction.reg == RSP &&
                                 instruction.offset < 0);
            if (instruction.operation != OP_TRAP &&
                (after_end || (after_call && (starts_frame || address % FUNCTION_ALIGNMENT == 0))))
                g_array_append_val(candidates, address);
            after_end = instruction_ends_flow(&instruction);
            after_call = instruction_is_call(&instruction);
        }
        address += instruction.length;
    }
    return candidates;
}

static bool find_entry(struct binary *binary, struct search *search)
{
    struct extent bounds;
    if (cfi_function_at(binary, search->site, &bounds))
        return try_entry(search, bounds.start);
    bounds = cfi_gap_at(binary, search->site);

    uint64_t tried = search->site + 1;
    for (uint64_t window = FIRST_WINDOW; window <= LAST_WINDOW; window *= 4) {
        bool last = search->site - bounds.start <= window;
        g_autoptr(GArray) candidates = find_candidates(
            search->code, last ? bounds.start : search->site - window, tried - 1, last);
        for (guint i = candidates->len; i-- && search->budget;) {
            tried = g_array_index(candidates, uint64_t, i);
            search->block = search->block ? search->block : tried;
            if (try_entry(search, tried))
                return true;
        }
        if (last || !search->budget)
            break;
    }
    return false;
}

static bool search_at(struct binary *binary, uint64_t address, struct search *search)
{
    *search =
        (struct search){.code = code_of(binary), .site = address, .budget = MAX_TOTAL_INSTRUCTIONS};
    return search->code && binary_code_at(binary, address).size && find_entry(binary, search);
}

bool x86_rule_from_entry(struct binary *binary, struct code_site site, struct rule *rule)
{
    struct search search;
    return search_at(binary, code_site_inside(site), &search) &&
           machine_rule_at_end(&search.machine, rule);
}

bool x86_function_start(struct binary *binary, uint64_t address, uint64_t *start)
{
    struct search search;
    if (!search_at(binary, address, &search))
        return false;
    *start = search.entry;
    return true;
}
