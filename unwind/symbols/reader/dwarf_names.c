/*
 * Going back in a compressed section costs far more than going on. So the work is done in passes
 * that each read forwards: units, then the entries in other units that they refer to, then strings.
 */
#include "unwind/symbols/reader/dwarf_names.h"

#include <dwarf.h>

#include "unwind/symbols/debug_query.h"
#include "unwind/symbols/demangle.h"
#include "unwind/symbols/reader/dwarf_image.h"
#include "unwind/symbols/reader/lines.h"
#include "unwind/symbols/reader/scopes.h"

#include "unwind/symbols/short_name.h"

struct function {
    Dwarf_Die die;
    bool spelt;
    struct spelling spelling;
    char *name;
};

/* An address's place in one of the functions around it. */
struct place {
    struct function *function; /* or NULL */
    const char *file;
    uint32_t line;
};

struct search {
    const uint64_t *addresses;
    GArray **places;       /* for each address, innermost first; or NULL */
    GHashTable *functions; /* by the entry that all instances of a function refer to */
};

static struct function *function_of(struct search *search, const struct scope *scope)
{
    Dwarf_Die origin = scope->die;
    Dwarf_Attribute attribute;

    if (dwarf_attr(&origin, DW_AT_abstract_origin, &attribute))
        dwarf_formref_die(&attribute, &origin);

    struct function *function = g_hash_table_lookup(search->functions, origin.addr);
    if (!function) {
        function = g_new0(struct function, 1);
        function->die = origin;
        function->spelt = origin.cu == scope->die.cu;
        if (function->spelt)
            function->spelling = spelling_of(origin);
        g_hash_table_insert(search->functions, origin.addr, function);
    }
    return function;
}

static uint32_t number_of(Dwarf_Die die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;

    dwarf_formudata(dwarf_attr(&die, name, &attribute), &value);
    return value;
}

static uint32_t declared(Dwarf_Die die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;

    dwarf_formudata(dwarf_attr_integrate(&die, name, &attribute), &value);
    return value;
}

/* GCC splits a function and may inline the part back, as a call from its own declaration. */
static bool is_part_of_caller(struct search *search, const struct scope *scope)
{
    return scope->caller && function_of(search, scope) == function_of(search, scope->caller) &&
           (number_of(scope->die, DW_AT_call_line) == 0 ||
            (number_of(scope->die, DW_AT_call_line) == declared(scope->die, DW_AT_decl_line) &&
             number_of(scope->die, DW_AT_call_column) == declared(scope->die, DW_AT_decl_column)));
}

static GArray *places_of(struct search *search, struct line_table *lines, const struct scope *scope,
                         struct source_position position)
{
    GArray *places = g_array_new(false, false, sizeof(struct place));

    do {
        while (scope && is_part_of_caller(search, scope))
            scope = scope->caller;
        struct place place = {
            .function = scope ? function_of(search, scope) : NULL,
            .file = position.line ? line_table_path(lines, position.file) : NULL,
            .line = position.line,
        };
        g_array_append_val(places, place);
        if (scope) {
            position.file = number_of(scope->die, DW_AT_call_file);
            position.line = number_of(scope->die, DW_AT_call_line);
        }
    } while (scope && (scope = scope->caller));
    return places;
}

static void read_unit(Dwarf_Die *unit, const uint64_t *indexes, size_t count, void *context)
{
    struct search *search = context;
    g_autofree uint64_t *addresses = g_new(uint64_t, count);
    g_autofree const struct scope **innermost = g_new0(const struct scope *, count);
    g_autofree struct source_position *positions = g_new0(struct source_position, count);
    g_autoptr(GPtrArray) scopes = g_ptr_array_new_with_free_func(g_free);
    struct line_table *lines = line_table_open(unit);

    for (size_t i = 0; i < count; i++)
        addresses[i] = search->addresses[indexes[i]];
    scopes_find(unit, addresses, count, innermost, scopes);
    line_table_find(lines, addresses, count, positions);
    for (size_t i = 0; i < count; i++)
        search->places[indexes[i]] = places_of(search, lines, innermost[i], positions[i]);
    line_table_close(lines);
}

static int compare_pointers(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static int compare_by_entry(const void *left, const void *right)
{
    const struct function *a = left, *b = right;

    return compare_pointers(a->die.addr, b->die.addr);
}

static int compare_by_target(const void *left, const void *right)
{
    return compare_pointers(*(const char *const *)left, *(const char *const *)right);
}

static void copy_strings(GList *functions)
{
    g_autoptr(GList) pointers = NULL;

    for (GList *item = functions; item; item = item->next) {
        struct spelling *spelling = &((struct function *)item->data)->spelling;
        pointers = g_list_prepend(g_list_prepend(pointers, &spelling->linkage), &spelling->plain);
        for (guint i = 0; spelling->around && i < spelling->around->len; i++)
            pointers = g_list_prepend(pointers, &spelling->around->pdata[i]);
    }
    pointers = g_list_sort(pointers, compare_by_target);
    for (GList *item = pointers; item; item = item->next)
        *(char **)item->data = g_strdup(*(char **)item->data);
}

/* A linkage name that is not mangled is an alias, such as glibc's __GI_memcpy. */
static char *readable_name(struct demangler *demangler, const struct spelling *spelling)
{
    GString *name = g_string_new(NULL);

    for (guint i = 0; spelling->around && i < spelling->around->len; i++) {
        if (spelling->around->pdata[i])
            g_string_append_printf(name, "%s::", (const char *)spelling->around->pdata[i]);
    }
    if (spelling->linkage && (is_mangled(spelling->linkage) || !spelling->plain))
        g_string_assign(name, demangler_name(demangler, spelling->linkage));
    else if (spelling->plain)
        g_string_append(name, spelling->plain);
    if (spelling->around) {
        g_string_replace(name, "<lambda>", "{lambda}", 0);
        shorten_cxx_name(name);
    }
    return g_string_free(name, false);
}

static void name_functions(GHashTable *table)
{
    g_autoptr(GList) functions = g_list_sort(g_hash_table_get_values(table), compare_by_entry);

    for (GList *item = functions; item; item = item->next) {
        struct function *function = item->data;
        if (!function->spelt)
            function->spelling = spelling_of(function->die);
    }
    copy_strings(functions);

    g_autoptr(Demangler) demangler = demangler_new();
    for (GList *item = functions; item; item = item->next) {
        struct function *function = item->data;
        function->name = readable_name(demangler, &function->spelling);
    }
}

static void report(const GArray *places, size_t index, names_fn *receive, void *context)
{
    struct source_name names[MAX_INLINE_DEPTH];
    size_t depth = MIN(places->len, MAX_INLINE_DEPTH);

    for (size_t i = 0; i < depth; i++) {
        const struct place *place = &g_array_index(places, struct place, places->len - 1 - i);
        names[i] = (struct source_name){
            .function = place->function ? place->function->name : NULL,
            .file = place->file,
            .line = place->line,
        };
    }
    receive(index, names, depth, context);
}

struct units *dwarf_names_open(int fd, int supplement_fd)
{
    Dwarf *dwarf = dwarf_image_open(fd), *supplement = dwarf_image_open(supplement_fd);

    if (dwarf && supplement)
        dwarf_setalt(dwarf, supplement);
    return dwarf ? units_new(dwarf) : NULL;
}

/* Frees next to nothing: the child is soon replaced, and sooner if it grows. */
void dwarf_names_find(struct units *units, const uint64_t *addresses, size_t count,
                      names_fn *receive, void *context)
{
    g_autofree GArray **places = g_new0(GArray *, count);
    struct search search = {addresses, places, g_hash_table_new(NULL, NULL)};
    units_visit(units, addresses, count, read_unit, &search);
    name_functions(search.functions);
    for (size_t i = 0; i < count; i++) {
        if (places[i])
            report(places[i], i, receive, context);
    }
}
