/* Code that no call leads to, recognised by what it does since it seldom has tables. */
#include <string.h>

#include "unwind/arch/x86_64/paths.h"
#include "unwind/arch/x86_64/x86_64.h"

#define MAX_STUB_INSTRUCTIONS 32
#define MAX_EXIT_BYTES 256
#define CLONE_LOOK_BACK 40
#define CLONE_SPLIT_BYTES 24
#define UCONTEXT_REGISTERS 40 /* where struct sigcontext starts */

static bool bytes_at(struct binary *binary, uint64_t address, const char *bytes, size_t size)
{
    uint8_t found[16];
    return binary_read(binary, address, found, size) == size && !memcmp(found, bytes, size);
}

#define BYTES_AT(binary, address, text) bytes_at(binary, address, text, sizeof(text) - 1)

/* mov $__NR_rt_sigreturn, %rax (or %eax); syscall */
static bool starts_sigreturn(struct binary *binary, uint64_t address)
{
    return BYTES_AT(binary, address, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05") ||
           BYTES_AT(binary, address, "\xb8\x0f\0\0\0\x0f\x05");
}

bool x86_sigreturn_rule(struct binary *binary, struct code_site site, struct rule *rule)
{
    /* A sample may be at the system call, or in it. What follows it may be another function. */
    bool found = starts_sigreturn(binary, site.address);
    for (unsigned back = 5; back <= 7 && !site.is_return; back += 2)
        found |= BYTES_AT(binary, site.address, "\x0f\x05") &&
                 starts_sigreturn(binary, site.address - back);
    if (!found && !site.is_return && BYTES_AT(binary, site.address - 6, "\x0f\0\0\0\x0f\x05")) {
        uint8_t next[X86_MAX_LENGTH];
        unsigned operation =
            instruction_decode(next, binary_read(binary, site.address, next, sizeof(next)))
                .operation;
        found = operation == OP_PADDING || operation == OP_TRAP;
    }
    if (!found)
        return false;

    static const uint8_t order[X86_REGISTERS] = {R8,  R9,  R10, R11, R12, R13, R14, R15,
                                                 RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP};
    *rule = RULE_INIT(RULE_SIGNAL, SOURCE_TRAMPOLINE);
    rule->flags = RULE_PLANTED;
    rule->cfa = location_value(RSP, UCONTEXT_REGISTERS);
    for (int i = 0; i < X86_REGISTERS; i++)
        rule->registers[order[i]] = location_memory(BASE_CFA, 8 * i);
    rule->pc = location_memory(BASE_CFA, 8 * X86_REGISTERS);
    return true;
}

/* Whether straight-line code from `start`, which does not return, passes through `address`. */
static bool stub_holds(struct code *code, uint64_t start, uint64_t address)
{
    uint64_t callee = 0;
    bool held = false;
    for (unsigned i = 0; i < MAX_STUB_INSTRUCTIONS && start != callee; i++) {
        struct instruction instruction = code_instruction(code, start);
        held |= address - start < instruction.length;
        if (instruction.operation == OP_RETURN || instruction.operation == OP_BRANCH)
            return held && callee;
        if (instruction_ends_flow(&instruction))
            break;
        if (instruction_is_call(&instruction))
            callee = instruction_target(&instruction, start) - (instruction.operation != OP_CALL);
        start += instruction.length;
    }
    return held;
}

/*
 * After clone, parent and child test its result and part ways. The child marks its frame as the
 * outermost by clearing rbp. Returns where it does so, or 0.
 */
static uint64_t find_child(struct binary *binary, struct code *code, uint64_t after_syscall)
{
    if (!BYTES_AT(binary, after_syscall, "\x85\xc0") &&
        !BYTES_AT(binary, after_syscall, "\x48\x85\xc0"))
        return 0;
    for (uint64_t at = after_syscall; at < after_syscall + CLONE_SPLIT_BYTES;) {
        if (BYTES_AT(binary, at, "\x31\xed")) {
            g_autoptr(Paths) paths = paths_new(code, at, MAX_STUB_INSTRUCTIONS);
            while (paths_next(paths) && paths->instruction.operation < OP_CALL)
                continue;
            return paths->instruction.operation == OP_CALL_INDIRECT ? at : 0;
        }
        at += code_instruction(code, at).length;
    }
    return 0;
}

static bool clone_rule(struct binary *binary, struct code *code, struct code_site site,
                       struct rule *rule)
{
    for (uint64_t after = site.address; site.address - after <= CLONE_LOOK_BACK; after--) {
        uint64_t child =
            BYTES_AT(binary, after - 2, "\x0f\x05") ? find_child(binary, code, after) : 0;
        if (!child)
            continue;
        if (site.address >= child) {
            *rule = RULE_INIT(RULE_ROOT, SOURCE_ANALYSIS);
            return stub_holds(code, child, code_site_inside(site)) &&
                   code_instruction(code, site.address).operation != OP_RETURN;
        }
        if (x86_rule_from_return(binary, site, rule) != CERTAINTY_SURE)
            return false;
        rule->flags |= RULE_OR_ROOT;
        return true;
    }
    return false;
}

/* The trampoline of makecontext() has the CFI of an ordinary function. */
static bool replaces_sp_at_once(struct binary *binary, struct code *code, uint64_t address)
{
    struct extent function;
    if (!cfi_function_at(binary, address, &function))
        return false;
    struct instruction first = code_instruction(code, function.start);
    if (BYTES_AT(binary, function.start, "\xf3\x0f\x1e\xfa")) /* endbr64 */
        first = code_instruction(code, function.start + first.length);
    return first.operation == OP_MOVE && first.reg == RSP && first.base != RSP &&
           x86_ends_coroutine(binary, (struct code_site){.address = function.start});
}

bool x86_root_rule(struct binary *binary, struct code_site site, struct rule *rule)
{
    struct code *code = code_of(binary);
    if (!code)
        return false;
    uint64_t entry = binary_entry(binary), address = code_site_inside(site);
    if (replaces_sp_at_once(binary, code, address) ||
        (entry && address - entry < MAX_STUB_INSTRUCTIONS * X86_MAX_LENGTH &&
         stub_holds(code, entry, address))) {
        *rule = RULE_INIT(RULE_ROOT, SOURCE_ANALYSIS);
        return true;
    }
    return clone_rule(binary, code, site, rule);
}

/* Code that a coroutine returns to has nowhere to return to itself, and leaves by a call. */
bool x86_ends_coroutine(struct binary *binary, struct code_site site)
{
    struct code *code = code_of(binary);
    struct extent function = {site.address, MAX_EXIT_BYTES};
    if (!code ||
        (cfi_function_at(binary, site.address, &function) && function.start != site.address) ||
        function.size > MAX_EXIT_BYTES)
        return false;
    g_autoptr(Paths) paths = paths_new(code, site.address, MAX_EXIT_BYTES);
    bool calls = false;
    while (paths_next(paths)) {
        unsigned operation = paths->instruction.operation;
        if (paths->path.strayed ||
            (paths->path.left_call && !extent_holds(function, paths->path.address)))
            paths_drop(paths);
        else if ((operation >= OP_SWITCH && operation <= OP_RETURN) ||
                 !extent_holds(function, paths->path.address))
            return false;
        calls |= instruction_is_call(&paths->instruction);
    }
    return calls;
}
