/*
 * Going back in a compressed section costs far more than going on. So the work is done in passes
 * that each read forwards: units, then the entries that name their functions, then the strings.
 */
#include "unwind/symbols/reader/dwarf_names.h"

#include <dwarf.h>

#include "unwind/symbols/debug_query.h"
#include "unwind/symbols/demangle.h"
#include "unwind/symbols/reader/dwarf_image.h"
#include "unwind/symbols/reader/lines.h"
#include "unwind/symbols/reader/scopes.h"
#include "unwind/symbols/reader/units.h"

struct function {
    struct scope scope;
    struct scope_name spelling;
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
        function->scope.die = origin;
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

static GArray *places_of(struct search *search, struct line_table *lines, const struct scope *scope,
                         struct source_position position)
{
    GArray *places = g_array_new(false, false, sizeof(struct place));

    do {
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

static void read_unit(Dwarf_Die *unit, const size_t *indexes, size_t count, void *context)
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

    return compare_pointers(a->scope.die.addr, b->scope.die.addr);
}

static int compare_by_string(const void *left, const void *right)
{
    const struct function *a = left, *b = right;

    return compare_pointers(a->spelling.linkage ? a->spelling.linkage : a->spelling.plain,
                            b->spelling.linkage ? b->spelling.linkage : b->spelling.plain);
}

/* A linkage name that is not mangled is an alias, such as glibc's __GI_memcpy. */
static char *readable_name(const struct scope_name *spelling)
{
    GString *name = g_string_new(spelling->qualifier);

    if (spelling->linkage && (is_mangled(spelling->linkage) || !spelling->plain))
        demangle(spelling->linkage, name);
    else if (spelling->plain)
        g_string_append(name, spelling->plain);
    if (spelling->qualifier)
        shorten_cxx_name(name);
    return g_string_free(name, false);
}

static void name_functions(GHashTable *table)
{
    g_autoptr(GList) functions = g_list_sort(g_hash_table_get_values(table), compare_by_entry);

    for (GList *item = functions; item; item = item->next) {
        struct function *function = item->data;
        function->spelling = scope_name(&function->scope);
    }
    functions = g_list_sort(functions, compare_by_string);
    for (GList *item = functions; item; item = item->next) {
        struct function *function = item->data;
        function->name = readable_name(&function->spelling);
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

/* Frees next to nothing: the child is about to exit. */
void dwarf_names_find(int fd, int supplement_fd, const uint64_t *addresses, size_t count,
                      names_fn *receive, void *context)
{
    Dwarf *dwarf = dwarf_image_open(fd);
    if (!dwarf)
        return;
    Dwarf *supplement = dwarf_image_open(supplement_fd);
    if (supplement)
        dwarf_setalt(dwarf, supplement);

    g_autofree GArray **places = g_new0(GArray *, count);
    struct search search = {addresses, places, g_hash_table_new(NULL, NULL)};
    units_visit(dwarf, addresses, count, read_unit, &search);
    name_functions(search.functions);
    for (size_t i = 0; i < count; i++) {
        if (places[i])
            report(places[i], i, receive, context);
    }
}
