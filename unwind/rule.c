#include "unwind/rule.h"

#include <glib.h>

#include "unwind/architecture.h"

static bool is_around_cfa(struct location location)
{
    return location.kind == LOCATION_MEMORY && location.base == BASE_CFA;
}

static bool is_plain(const struct rule *rule, const struct architecture *arch)
{
    for (uint32_t left = rule->changed; left; left &= left - 1) {
        struct location location = rule->registers[__builtin_ctz(left)];
        if (location.kind != LOCATION_UNKNOWN && !is_around_cfa(location))
            return false;
    }
    return rule->kind == RULE_CALL && !rule->flags && is_around_cfa(rule->pc) &&
           rule->cfa.kind == LOCATION_VALUE && !rule->cfa_scale && !rule->cfa_addend &&
           !(rule->changed >> arch->sp & 1);
}

static uint32_t pack_stride(const struct rule *rule)
{
    uint64_t to_cfa = rule->cfa.offset, to_return_address = to_cfa + rule->pc.offset;
    uint64_t both = to_cfa | to_return_address;
    if (both % 4 || both / 4 >> RULE_STRIDE_BITS || !to_cfa || rule->lowest < -rule->cfa.offset)
        return 0;
    return to_cfa / 4 << RULE_STRIDE_BITS | to_return_address / 4;
}

void rule_finish(struct rule *rule, const struct architecture *arch)
{
    rule->changed = rule->lowest = 0;
    for (unsigned i = 0; i < arch->register_count; i++) {
        if (rule->registers[i].kind != LOCATION_SAME)
            rule->changed |= 1U << i;
        if (is_around_cfa(rule->registers[i]))
            rule->lowest = MIN(rule->lowest, rule->registers[i].offset);
    }

    /* CFI through any other register relies on callees that may not say what they clobber. */
    bool ordinary = rule->source <= SOURCE_DEBUG_FRAME && rule->cfa.kind == LOCATION_VALUE &&
                    (rule->cfa.base == arch->sp || rule->cfa.base == arch->fp);
    if (rule->kind == RULE_CALL && !ordinary)
        rule->flags |= RULE_CHECKED;

    rule->is_plain = is_plain(rule, arch);
    rule->stride = rule->is_plain && rule->cfa.base == arch->sp ? pack_stride(rule) : 0;
}

const char *rule_source_name(const struct rule *rule)
{
    static const char *const names[] = {
        [SOURCE_EH_FRAME] = ".eh_frame",
        [SOURCE_DEBUG_FRAME] = ".debug_frame",
        [SOURCE_EXIDX] = ".ARM.exidx",
        [SOURCE_GO] = ".gopclntab",
        [SOURCE_TRAMPOLINE] = "trampoline",
        [SOURCE_ANALYSIS] = "analysis",
        [SOURCE_FRAME_POINTER] = "frame pointer",
    };
    return rule->kind == RULE_NONE ? NULL : names[rule->source];
}

static void describe_sum(GString *text, struct location location, const struct architecture *arch)
{
    g_string_append(text, location.base == BASE_CFA  ? "cfa"
                          : location.base == BASE_PC ? "pc"
                                                     : arch->register_names[location.base]);
    if (location.offset)
        g_string_append_printf(text, "%+d", location.offset);
}

static void describe_cfa(GString *text, const struct rule *rule, const struct architecture *arch)
{
    bool in_memory = rule->cfa.kind == LOCATION_MEMORY;
    g_string_append(text, in_memory ? "cfa = [" : "cfa = ");
    describe_sum(text, rule->cfa, arch);
    if (rule->cfa_scale)
        g_string_append_printf(text, "+%u*%s", rule->cfa_scale,
                               arch->register_names[rule->cfa_index]);
    if (in_memory)
        g_string_append_c(text, ']');
    if (rule->cfa_addend)
        g_string_append_printf(text, "%+d", rule->cfa_addend);
}

static void describe_location(GString *text, const char *name, struct location location,
                              const struct architecture *arch)
{
    if (location.kind != LOCATION_VALUE && location.kind != LOCATION_MEMORY)
        return;
    g_string_append_printf(text, ", %s %s ", name, location.kind == LOCATION_VALUE ? "=" : "at");
    describe_sum(text, location, arch);
}

char *rule_describe(const struct rule *rule, const struct architecture *arch)
{
    if (rule->kind == RULE_NONE)
        return g_strdup("no rule");
    if (rule->kind == RULE_ROOT)
        return g_strdup("root: there is no caller");
    if (rule->kind == RULE_SWITCH)
        return g_strdup("stack switch: ra is on the goroutine's stack");
    GString *text = g_string_new(rule->kind == RULE_SIGNAL ? "resumes: " : "");
    describe_cfa(text, rule, arch);
    describe_location(text, rule->kind == RULE_SIGNAL ? "pc" : "ra", rule->pc, arch);
    for (unsigned i = 0; i < arch->register_count; i++)
        describe_location(text, arch->register_names[i], rule->registers[i], arch);
    return g_string_free(text, FALSE);
}
