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
    uint64_t site;       /* inside the instruction to reach */
    uint64_t block;      /* where the site's block starts, which only a switch may lead to */
    uint64_t after_fill; /* the nearest instruction that follows a linker's traps */
    unsigned budget;
    /* FDEs give the function's `parts`. Go on past the site, to see if anything else moves sp. */
    bool whole_function;
    struct extent parts[2];

    bool found;
    bool stands_alone; /* it makes a frame or a tail call, so no call falls into it */
    uint64_t entry;
    struct machine machine; /* at the site */
};

/* What following the code from one candidate has shown. */
struct trial {
    bool is_known; /* to be an entry, whatever conventions the code has */
    bool reached, returns, has_frame, has_switch, moves_sp, stands_alone, overshoots;
    struct machine at_site;
    struct path at_switch;
};

static bool is_kept(const struct machine *machine, unsigned reg)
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
        if (X86_CALLEE_SAVED >> reg & 1 && !is_kept(&path->machine, reg))
            return false;
    return !instruction_is_call(instruction) || !value_equal(sp, initial_value(RSP));
}

static void note(const struct search *search, const struct paths *paths, struct trial *trial)
{
    const struct path *path = &paths->path;
    struct value sp = path->machine.registers[RSP];
    unsigned operation = paths->instruction.operation;
    if (search->site - path->address < paths->instruction.length && !trial->reached) {
        trial->reached = true;
        trial->at_site = path->machine;
    }
    trial->returns |= operation == OP_RETURN || operation == OP_JUMP_IMPORT;
    trial->stands_alone |= operation == OP_JUMP_INDIRECT || !value_equal(sp, initial_value(RSP));
    if (operation < OP_CALL || value_equal(sp, initial_value(RSP)))
        return;
    trial->moves_sp |= sp.origin != RSP && operation <= OP_SWITCH;
    /* The case of a switch may push arguments for a call, but has dropped them by its next jump. */
    trial->has_frame |= operation >= OP_BRANCH;
    /* An exception's handler is entered as if by a switch from a call. */
    bool is_switch = operation == OP_SWITCH || operation == OP_JUMP_INDIRECT ||
                     (search->whole_function && operation < OP_BRANCH && sp.origin == RSP);
    if (is_switch && !trial->has_switch) {
        trial->has_frame = trial->has_switch = true;
        trial->at_switch = *path;
    }
}

static bool has_strayed(const struct search *search, const struct path *path)
{
    if (!path->left_call)
        return path->strayed;
    if (search->whole_function)
        return !extent_holds(search->parts[0], path->address) &&
               !extent_holds(search->parts[1], path->address);
    return path->strayed || (path->address == search->entry && search->stands_alone);
}

/* Follows every path. False if the start is no entry. */
static bool follow(const struct search *search, struct paths *paths, struct trial *trial)
{
    while (paths_next(paths)) {
        const struct path *path = &paths->path;
        trial->overshoots |=
            path->machine.registers[RSP].origin == RSP && path->machine.registers[RSP].offset > 0;
        if (trial->is_known ||
            (!has_strayed(search, path) && keeps_to_abi(path, &paths->instruction)))
            note(search, paths, trial);
        else if (path->doubtful_calls)
            paths_drop(paths); /* the fault may be that a call does not return */
        else
            return false;
        if (trial->reached && trial->has_frame && trial->returns && !paths->restarts &&
            !search->whole_function)
            break;
    }
    return true;
}

/* Whether the site's block is a case of the switch that `trial` has met. */
static bool follow_switch(const struct search *search, struct paths *paths, struct trial *trial)
{
    unsigned joins = paths->joins;
    trial->at_switch.address = search->block;
    trial->at_switch.doubtful_calls = 0;
    trial->returns = false;
    paths_restart(paths, &trial->at_switch);
    /* A block that would do as a function of its own has to show that it is not one. */
    return follow(search, paths, trial) &&
           (!search->found || trial->returns || paths->joins > joins);
}

/* Returns whether `entry` is surely a function's, which ends the search. */
static bool try_entry(struct search *search, uint64_t entry)
{
    unsigned budget = MIN(search->budget, MAX_INSTRUCTIONS);
    g_autoptr(Paths) paths = paths_new(search->code, entry, budget);
    struct trial trial = {.is_known = entry == search->after_fill && !search->found};
    bool possible = follow(search, paths, &trial);
    bool sure = possible && (trial.returns || !trial.overshoots) &&
                (trial.has_frame || (trial.returns && trial.reached));
    if (sure && !trial.reached && trial.has_switch && search->block)
        possible = follow_switch(search, paths, &trial);
    search->budget -= budget - paths->budget;

    if (possible && trial.reached && (sure || !search->found)) {
        search->found = true;
        search->stands_alone = trial.stands_alone;
        search->entry = entry;
        search->machine = trial.at_site;
        search->machine.origins = NULL;
        if (paths->sp_varies || (search->whole_function && (trial.moves_sp || !paths->budget)))
            search->machine.registers[RSP].origin = ORIGIN_UNKNOWN;
    }
    return sure;
}

static bool starts_frame(const struct instruction *instruction)
{
    return instruction->operation == OP_PUSH ||
           (instruction->operation == OP_MOVE && instruction->reg == RSP &&
            instruction->offset < 0);
}

/*
 * Decoding falls into step with the true instructions within a few of them. `*bounded` says that
 * a function starts at `from`, and is set if one is seen to start later.
 */
static GArray *find_candidates(struct search *search, uint64_t from, uint64_t end, bool *bounded)
{
    uint64_t block = 0;
    GArray *candidates = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    bool after_end = *bounded, after_call = false;
    unsigned fill = 0;
    for (uint64_t address = from; address - from < end - from;) {
        struct instruction instruction = code_instruction(search->code, address);
        bool aligned = address % FUNCTION_ALIGNMENT == 0;
        if (instruction.operation == OP_TRAP) {
            after_end = true;
            fill += instruction.length;
        } else if (instruction.operation != OP_PADDING) {
            /* Linkers put traps between functions, and nothing puts several inside one. */
            if (fill > 2 && aligned) {
                g_array_set_size(candidates, 0);
                search->after_fill = address;
                *bounded = true;
            }
            if (after_end || (after_call && (aligned || starts_frame(&instruction))))
                g_array_append_val(candidates, address);
            block = after_end ? address : block;
            after_end = instruction_ends_flow(&instruction);
            after_call = instruction_is_call(&instruction);
            fill = 0;
        }
        address += instruction.length;
    }
    search->block = search->block ? search->block : block;
    return candidates;
}

static void try_candidates(struct search *search, uint64_t lowest)
{
    uint64_t tried = search->site + 1;
    bool bounded = false;
    for (uint64_t window = FIRST_WINDOW; !bounded && window <= LAST_WINDOW; window *= 4) {
        bounded = search->site - lowest <= window;
        g_autoptr(GArray) candidates =
            find_candidates(search, bounded ? lowest : search->site - window, tried, &bounded);
        for (guint i = candidates->len; i--;) {
            tried = g_array_index(candidates, uint64_t, i);

            if (!search->budget || try_entry(search, tried))
                return;
        }
    }
}

/* The part of a function that GCC moves out of line is entered in the middle of its frame. */
static void search_function(struct binary *binary, struct search *search, struct extent function)
{
    bool bounded = search->site - function.start <= LAST_WINDOW;
    uint64_t from = bounded ? function.start : search->site - LAST_WINDOW;
    g_array_unref(find_candidates(search, from, search->site + 1, &bounded));
    search->parts[0] = search->parts[1] = function;
    uint64_t hot_part;
    if (cfi_hot_part(binary, function.start, &hot_part))
        cfi_function_at(binary, hot_part, &search->parts[0]);
    try_entry(search, search->parts[0].start);
}

static bool search_at(struct binary *binary, uint64_t address, struct search *search)
{
    *search =
        (struct search){.code = code_of(binary), .site = address, .budget = MAX_TOTAL_INSTRUCTIONS};
    if (!search->code || !binary_code_at(binary, address).size)
        return false;
    struct extent function;
    search->whole_function = cfi_function_at(binary, address, &function);
    if (search->whole_function)
        search_function(binary, search, function);
    else
        try_candidates(search, cfi_gap_at(binary, address).start);
    return search->found;
}

bool x86_rule_from_entry(struct binary *binary, struct code_site site, struct rule *rule)
{
    struct search search;
    /* Code with CFI is analysed when that has failed, which may be for want of rbp. */
    return search_at(binary, code_site_inside(site), &search) &&
           machine_rule_at_end(&search.machine, search.whole_function, rule);
}

bool x86_function_start(struct binary *binary, uint64_t address, uint64_t *start)
{
    struct search search;
    if (!search_at(binary, address, &search))
        return false;
    *start = search.entry;
    return true;
}
