/* CFI that compilers and C libraries are known to get wrong, each kind told by what the code does.
 */
#include <glib.h>

#include "unwind/arch/x86_64/paths.h"
#include "unwind/arch/x86_64/x86_64.h"

#define SWITCH_LOOK_BACK 96
#define MAX_THROW_INSTRUCTIONS 64
#define CONTEXT_RA_OFFSET 152 /* after 18 registers and the CFA; part of libgcc's ABI */

/* Only a function that ends in __builtin_eh_return() saves the registers of a result. */
static bool throws(const struct rule *rule)
{
    return rule->kind == RULE_CALL && rule->registers[RAX].kind == LOCATION_MEMORY &&
           rule->registers[RDX].kind == LOCATION_MEMORY;
}

enum throw_stage {
    THROW_SEARCHING,
    THROW_INSTALLING, /* the handler's registers are being written over the saved ones */
    THROW_LEAVING,    /* and its address has been, over a return address further up */
};

static enum throw_stage find_throw_stage(struct code *code, struct code_site site)
{
    g_autoptr(Paths) paths = paths_new(code, site.address, MAX_THROW_INSTRUCTIONS);
    bool store_ahead = false;
    while (paths_next(paths) && paths->path.doubtful_calls + site.is_return <= 2) {
        const struct instruction *next = &paths->instruction;
        if (next->operation == OP_JUMP_INDIRECT)
            return store_ahead ? THROW_INSTALLING : THROW_LEAVING;
        store_ahead |= next->operation == OP_STORE ||
                       (next->operation == OP_OTHER && next->uses_frame && !next->clobbers);
    }
    return THROW_SEARCHING;
}

/* Its first call fills in a struct _Unwind_Context in its frame, and is passed that and the CFA. */
static struct location return_address_copy(struct binary *binary, struct code *code,
                                           uint64_t address)
{
    struct extent function;
    if (!cfi_function_at(binary, address, &function))
        return location_unknown();
    g_autoptr(Paths) paths = paths_new(code, function.start, MAX_THROW_INSTRUCTIONS);
    const struct value *registers = paths->path.machine.registers;
    while (paths_next(paths) && !paths->path.doubtful_calls)
        if (paths->instruction.operation == OP_CALL && registers[RDI].origin == RSP &&
            value_equal(registers[RSI], (struct value){RSP, 8}))
            return location_memory(BASE_CFA, registers[RDI].offset - 8 + CONTEXT_RA_OFFSET);
    return location_unknown();
}

/* Such a function, in libgcc, takes its own frame apart to make it return to a handler. */
static void correct_throw(struct binary *binary, struct code *code, struct code_site site,
                          struct rule *rule)
{
    enum throw_stage stage = find_throw_stage(code, site);
    if (stage == THROW_INSTALLING) {
        for (unsigned reg = 0; reg < X86_REGISTERS; reg++)
            if (reg != RSP)
                rule->registers[reg] = location_unknown();
        rule->pc = return_address_copy(binary, code, code_site_inside(site));
    } else if (stage == THROW_LEAVING) {
        g_autoptr(Paths) paths = paths_new(code, site.address, MAX_THROW_INSTRUCTIONS);
        while (paths_next(paths) && paths->instruction.operation != OP_JUMP_INDIRECT)
            continue;
        struct machine *machine = &paths->path.machine;
        machine_execute(machine, &(struct instruction){.operation = OP_PUSH,
                                                       .reg = paths->instruction.reg,
                                                       .base = RSP});
        if (!machine_rule_at_start(machine, rule))
            rule->pc = location_unknown();
        rule->kind = RULE_SIGNAL;
    }
}

/* swapcontext() says that it has no frame, and goes on saying so after it has loaded a new sp. */
static bool has_switched_stacks(struct binary *binary, uint64_t site)
{
    struct extent function;
    uint8_t bytes[SWITCH_LOOK_BACK];
    if (!cfi_function_at(binary, site, &function))
        return false;
    size_t size = MIN(sizeof(bytes), site - function.start);
    size = binary_read(binary, site - size, bytes, size);
    for (size_t i = 0; i + 3 < size; i++) {
        /* mov disp(%reg), %rsp */
        if ((bytes[i] & 0xfe) != 0x48 || bytes[i + 1] != 0x8b || (bytes[i + 2] & 0x38) != 0x20)
            continue;
        struct instruction load = instruction_decode(bytes + i, size - i), next = load;
        size_t at = i;
        while (at < size && !instruction_ends_flow(&next) && next.operation != OP_POP) {
            next = instruction_decode(bytes + at, size - at);
            at += next.length;
        }
        if (load.operation == OP_LOAD && load.base != RSP && load.base != RBP && at == size &&
            !instruction_ends_flow(&next) && next.operation != OP_POP)
            return true;
    }
    return false;
}

static void correct(struct binary *binary, struct code_site site, struct rule *rule)
{
    struct code *code;
    struct rule analysed;
    bool frameless = rule->kind == RULE_CALL && rule->cfa.kind == LOCATION_VALUE &&
                     rule->cfa.base == RSP && rule->cfa.offset == 8;
    if (throws(rule) && (code = code_of(binary))) {
        correct_throw(binary, code, site, rule);
    } else if (site.is_return) {
        return;
    } else if (frameless && has_switched_stacks(binary, site.address)) {
        if (x86_rule_from_return(binary, site, &analysed) == CERTAINTY_SURE)
            *rule = analysed;
        else
            rule->pc = location_unknown();
        rule->kind = RULE_SIGNAL; /* a new coroutine resumes at its first instruction */
    } else if (rule->registers[RBP].kind == LOCATION_MEMORY && rule->registers[RBP].base == RBP &&
               rule->cfa.base != RBP) {
        /* After realigning sp, GCC does not say when it pops rbp, which its own slot is found by.
         */
        if (x86_rule_from_return(binary, site, &analysed) == CERTAINTY_SURE)
            rule->registers[RBP] = analysed.registers[RBP];
    }
}

bool x86_is_throwing(struct binary *binary, struct code_site site)
{
    struct rule rule;
    struct code *code = code_of(binary);
    return code && eh_frame_rule(binary, site, &rule) && throws(&rule) &&
           find_throw_stage(code, site) != THROW_SEARCHING;
}

bool x86_eh_frame_rule(struct binary *binary, struct code_site site, struct rule *rule)
{
    bool found = eh_frame_rule(binary, site, rule);
    if (found)
        correct(binary, site, rule);
    return found;
}

bool x86_debug_frame_rule(struct binary *binary, struct code_site site, struct rule *rule)
{
    bool found = debug_frame_rule(binary, site, rule);
    if (found)
        correct(binary, site, rule);
    return found;
}
