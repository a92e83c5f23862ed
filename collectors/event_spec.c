#include "collectors/event_spec.h"

#include <linux/perf_event.h>
#include <string.h>

#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define LOAD_MISSES(cache)                                                                         \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_READ << 8 |           \
                            PERF_COUNT_HW_CACHE_RESULT_MISS << 16
#define MAX_PRECISE 3

static const struct event_type event_types[] = {
    {DEFAULT_EVENT, SOFTWARE(CPU_CLOCK)},
    {"task-clock", SOFTWARE(TASK_CLOCK)},
    {"page-faults", SOFTWARE(PAGE_FAULTS)},
    {"faults", SOFTWARE(PAGE_FAULTS)},
    {"minor-faults", SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", SOFTWARE(PAGE_FAULTS_MAJ)},
    {"context-switches", SOFTWARE(CONTEXT_SWITCHES)},
    {"cs", SOFTWARE(CONTEXT_SWITCHES)},
    {"cpu-migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"cycles", HARDWARE(CPU_CYCLES)},
    {"cpu-cycles", HARDWARE(CPU_CYCLES)},
    {"ref-cycles", HARDWARE(REF_CPU_CYCLES)},
    {"bus-cycles", HARDWARE(BUS_CYCLES)},
    {"instructions", HARDWARE(INSTRUCTIONS)},
    {"cache-references", HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", HARDWARE(CACHE_MISSES)},
    {"branches", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-misses", HARDWARE(BRANCH_MISSES)},
    {"stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
    {"L1-dcache-load-misses", LOAD_MISSES(L1D)},
    {"L1-icache-load-misses", LOAD_MISSES(L1I)},
    {"LLC-load-misses", LOAD_MISSES(LL)},
    {"dTLB-load-misses", LOAD_MISSES(DTLB)},
    {"iTLB-load-misses", LOAD_MISSES(ITLB)},
};

static bool parse_name(const char *name, struct event_spec *spec, GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);
    for (uint32_t i = 0; i < G_N_ELEMENTS(event_types); i++) {
        if (g_ascii_strcasecmp(name, event_types[i].name) == 0) {
            spec->index = i;
            return true;
        }
        g_string_append_printf(known, "%s%s", i ? ", " : "", event_types[i].name);
    }
    g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE,
                "unknown event '%.64s'; the events are %s", name, known->str);
    return false;
}

static bool parse_modifiers(const char *modifiers, struct event_spec *spec, GError **error)
{
    bool user = strchr(modifiers, 'u'), kernel = strchr(modifiers, 'k');
    size_t precise = 0;
    for (const char *letter = modifiers; *letter; letter++)
        precise += *letter == 'p';
    if (modifiers[strspn(modifiers, "ukp")] != '\0' || precise > MAX_PRECISE) {
        g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE,
                    "unknown event modifier '%.64s'; use u, k, p, pp or ppp", modifiers);
        return false;
    }
    spec->exclude_kernel = user && !kernel;
    spec->exclude_user = kernel && !user;
    spec->precise = precise;
    return true;
}

bool event_spec_parse(const char *text, struct event_spec *spec, GError **error)
{
    size_t length = strcspn(text, ":");
    g_autofree char *name = g_strndup(text, length);
    return parse_name(name, spec, error) &&
           parse_modifiers(text[length] ? text + length + 1 : "", spec, error);
}

const struct event_type *event_spec_type(const struct event_spec *spec)
{
    return spec->index < G_N_ELEMENTS(event_types) ? &event_types[spec->index] : NULL;
}

const struct event_type *event_type_find(uint32_t type, uint64_t config)
{
    for (size_t i = 0; i < G_N_ELEMENTS(event_types); i++)
        if (event_types[i].type == type && event_types[i].config == config)
            return &event_types[i];
    return NULL;
}

bool event_type_is_clock(const struct event_type *type)
{
    return type->type == PERF_TYPE_SOFTWARE &&
           (type->config == PERF_COUNT_SW_CPU_CLOCK || type->config == PERF_COUNT_SW_TASK_CLOCK);
}
