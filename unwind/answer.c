/* A miss in a binary's rules: asks the architecture's sources, now or from dso_load(). */
#include <sched.h>

#include "unwind/dso_private.h"

#define MAX_WANTED 1024

static struct rule ask_source(rule_source_fn *source, struct binary *binary, struct code_site site)
{
    struct rule rule;
    return source && source(binary, site, &rule) ? rule : RULE_INIT(RULE_NONE, 0);
}

static struct rule find_rule(struct binary *binary, struct code_site site)
{
    struct rule rule = RULE_INIT(RULE_NONE, 0);
    for (rule_source_fn *const *source = binary->arch->sources;
         *source && rule.kind == RULE_NONE && !binary->would_block; source++)
        rule = ask_source(*source, binary, site);
    return rule;
}

static enum rule_kind find_landing(struct binary *binary, struct code_site site)
{
    const struct architecture *arch = binary->arch;
    if (arch->follows_call(binary, site))
        return RULE_CALL;
    /* The byte before a trampoline may lie in another function's tables, so ask the code too. */
    if ((find_rule(binary, site).flags | ask_source(arch->analyse, binary, site).flags) &
        RULE_PLANTED)
        return RULE_CALL;
    return arch->ends_coroutine && arch->ends_coroutine(binary, site) ? RULE_ROOT : RULE_NONE;
}

static struct rule work_out(struct binary *binary, uint64_t key)
{
    struct code_site site = {.address = key >> 4, .is_return = key & 2, .mode = key & 1};
    switch ((enum question)(key >> 2 & 3)) {
    case ASK_RULE:
        return find_rule(binary, site);
    case ASK_SECOND_OPINION:
        return ask_source(binary->arch->analyse, binary, site);
    default:
        return RULE_INIT(find_landing(binary, site), SOURCE_TRAMPOLINE);
    }
}

static const struct rule *answer_locked(struct binary *binary, uint64_t key)
{
    const struct rule *known = rule_table_find(&binary->rules, key);
    if (known)
        return known;
    struct rule rule = work_out(binary, key);
    if (binary->would_block) {
        binary->would_block = false;
        if (binary->wanted->len < MAX_WANTED)
            g_array_append_val(binary->wanted, key);
        return NULL;
    }
    rule_finish(&rule, binary->arch);
    return rule_table_add(&binary->rules, key, &rule);
}

const struct rule *binary_answer(struct binary *binary, uint64_t key)
{
    struct dso *dso = binary->dso;
    /* Another worker holds the lock for microseconds, but a loader for as long as a disk takes. */
    while (pthread_mutex_trylock(&dso->lock)) {
        if (dso->holder_may_block)
            return NULL;
        sched_yield();
    }
    const struct rule *rule = answer_locked(binary, key);
    binary_count_bytes(binary);
    pthread_mutex_unlock(&dso->lock);
    return rule;
}

void binary_answer_wanted(struct binary *binary)
{
    for (guint i = 0; i < binary->wanted->len; i++)
        answer_locked(binary, g_array_index(binary->wanted, uint64_t, i));
    g_array_set_size(binary->wanted, 0);
}
