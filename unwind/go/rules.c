/* Rules from Go's table of frame sizes. The few functions that switch stacks are known by name. */
#include <glib.h>
#include <string.h>

#include "unwind/go/pclntab.h"

#define AARCH64_STACK_ALIGNMENT 16

static bool is_runtime(const char *name, const char *function)
{
    return g_str_has_prefix(name, "runtime.") && !strcmp(name + strlen("runtime."), function);
}

static void describe_frame(const struct architecture *arch, int32_t size, struct rule *rule)
{
    int32_t word = arch->word_size;
    /* Go has no callee-saved registers but the frame pointer, and none at all on 32-bit Arm. */
    for (unsigned i = 0; i < arch->register_count; i++)
        if (i != arch->sp && (i != arch->fp || word == 4))
            rule->registers[i] = location_unknown();

    if (arch->link_register == NO_REGISTER) {
        rule->cfa = location_value(arch->sp, size + word);
        rule->pc = location_memory(BASE_CFA, -word);
        if (size)
            rule->registers[arch->fp] = location_memory(BASE_CFA, -2 * word);
    } else {
        rule->cfa = location_value(arch->sp, size);
        rule->pc = size ? location_memory(BASE_CFA, -size) : location_value(arch->link_register, 0);
        if (size && word == 8)
            rule->registers[arch->fp] = location_memory(BASE_CFA, -size - word);
    }
}

/* A signal handler has faked a call, after pushing the link register where there is one. */
static void describe_injected_call(const struct architecture *arch, struct rule *rule)
{
    rule->kind = RULE_SIGNAL;
    if (arch->link_register != NO_REGISTER) {
        rule->registers[arch->link_register] = location_memory(BASE_CFA, 0);
        rule->registers[arch->sp] =
            location_value(BASE_CFA, arch->word_size == 8 ? AARCH64_STACK_ALIGNMENT : 4);
    }
}

/* The frame stays where the frame pointer shows it, wherever sp has gone. */
static void describe_moved_sp(const struct architecture *arch, const char *name, int32_t size,
                              struct rule *rule)
{
    /* On Arm these two take the system stack's frame pointer too. */
    bool suspends = is_runtime(name, "systemstack") || is_runtime(name, "asmcgocall");
    int32_t word = arch->word_size;
    rule->flags |= RULE_NEW_STACK;
    if (arch->link_register == NO_REGISTER && size)
        rule->cfa = location_value(arch->fp, 2 * word);
    else if (arch->link_register == NO_REGISTER || (suspends && size))
        rule->kind = RULE_SWITCH;
    else if (size && word == 8)
        rule->cfa = location_value(arch->fp, word + size);
    else
        rule->pc = location_unknown();
}

bool go_function_rule(struct binary *binary, const struct go_function *function,
                      struct code_site site, bool sp_moved, struct rule *rule)
{
    const struct architecture *arch = binary_architecture(binary);
    char name[GO_NAME_BYTES];
    int32_t size;
    if (!go_function_name(binary, function, name) ||
        !go_frame_size(binary, function, code_site_inside(site), &size))
        return false;

    /* The scheduler starts afresh on the system stack, as a new thread does on its own. */
    bool starts_afresh = is_runtime(name, "mcall") || is_runtime(name, "morestack") ||
                         (is_runtime(name, "clone") && arch->link_register == NO_REGISTER);
    bool starts_process = g_str_has_prefix(name, "_rt0_") && !strstr(name, "_lib");
    bool top = function->flags & GO_TOP_FRAME && !is_runtime(name, "sigtramp");
    if (top || starts_process || is_runtime(name, "goexit") ||
        (starts_afresh && (sp_moved || site.is_return))) {
        *rule = RULE_INIT(RULE_ROOT, SOURCE_GO);
        rule->flags = is_runtime(name, "goexit") ? RULE_PLANTED : 0;
        return true;
    }

    *rule = RULE_INIT(RULE_CALL, SOURCE_GO);
    describe_frame(arch, size, rule);
    if (is_runtime(name, "asyncPreempt") || is_runtime(name, "sigpanic"))
        describe_injected_call(arch, rule);
    else if (sp_moved)
        describe_moved_sp(arch, name, size, rule);
    return true;
}
