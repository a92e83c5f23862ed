/* A miss in a binary's rules: asks the architecture's sources, now or from dso_load(). */
#include <sched.h>

#include "unwind/dso_private.h"
#include "unwind/quarantine.h"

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

static const struct rule *answer_with_rule(struct binary *binary, uint64_t key, struct rule rule)
{
    if (binary->would_block)
        return NULL;
    rule_finish(&rule, binary->arch);
    return rule_table_add(&binary->rules, key, &rule);
}

static const struct site_list *answer_with_sites(struct binary *binary, uint64_t key,
                                                 struct code_site site, site_finder_fn *find)
{
    g_autoptr(GArray) sites = g_array_new(FALSE, FALSE, sizeof(struct reached_site));
    bool open = find(binary, site, sites);
    size_t size = sizeof(struct site_list) + sites->len * sizeof(struct reached_site);
    g_autofree struct site_list *list = g_malloc0(size);
    list->open = open;
    for (; list->count < sites->len; list->count++)
        list->sites[list->count] = g_array_index(sites, struct reached_site, list->count);
    if (!site.is_return)
        binary_function_start(binary, site.address, &list->function);
    return binary->would_block
               ? NULL
               : rule_table_add_other(&binary->rules, key, g_steal_pointer(&list), size);
}

static const void *work_out(struct binary *binary, uint64_t key)
{
    const struct architecture *arch = binary->arch;
    binary->effort = 0;
    struct code_site site = {.address = key >> 5, .is_return = key & 2, .mode = key & 1};
    switch ((enum question)(key >> 2 & 7)) {
    case ASK_RULE:
        return answer_with_rule(binary, key, find_rule(binary, site));
    case ASK_SECOND_OPINION:
        return answer_with_rule(binary, key, ask_source(arch->analyse, binary, site));
    case ASK_LANDING:
        return answer_with_rule(binary, key,
                                RULE_INIT(find_landing(binary, site), SOURCE_TRAMPOLINE));
    case ASK_SUCCESSORS:
        return answer_with_sites(binary, key, site, arch->find_successors);
    default:
        return answer_with_sites(binary, key, site, arch->find_callees);
    }
}

static const void *answer_locked(struct binary *binary, uint64_t key)
{
    const void *answer = rule_table_find(&binary->rules, key);
    if (!answer) {
        quarantine_enter(binary->dso);
        answer = work_out(binary, key);
        quarantine_leave();
    }
    if (!answer && binary->wanted->len < MAX_WANTED)
        g_array_append_val(binary->wanted, key);
    binary->would_block = false;
    return answer;
}

const void *binary_answer(struct binary *binary, uint64_t key)
{
    struct dso *dso = binary->dso;
    /* Another worker holds the lock for microseconds, but a loader for as long as a disk takes. */
    while (pthread_mutex_trylock(&dso->lock)) {
        if (dso->holder_may_block)
            return NULL;
        sched_yield();
    }
    const void *answer = answer_locked(binary, key);
    binary_count_bytes(binary);
    pthread_mutex_unlock(&dso->lock);
    return answer;
}

void binary_answer_wanted(struct binary *binary)
{
    for (guint i = 0; i < binary->wanted->len; i++)
        answer_locked(binary, g_array_index(binary->wanted, uint64_t, i));
    g_array_set_size(binary->wanted, 0);
}
