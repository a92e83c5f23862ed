#include "unwind/symbols/reader/scopes.h"

#include <dwarf.h>
#include <stdbool.h>

#include "unwind/symbols/addresses.h"
#include "unwind/symbols/reader/units.h"

#define MAX_NESTING 1024
#define MAX_REFERENCES 16

struct walk {
    const uint64_t *addresses;
    size_t count, unplaced;
    const struct scope **innermost;
    GPtrArray *owner;
    bool everywhere;
};

/* Makes a scope of `die` if it holds addresses that `caller` has been the innermost of so far. */
static const struct scope *enter(struct walk *walk, Dwarf_Die *die, const struct scope *caller)
{
    struct scope *scope = NULL;
    Dwarf_Addr base, start, end;

    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        for (size_t i = address_lower_bound(walk->addresses, walk->count, start);
             !is_discarded(start) && i < walk->count && walk->addresses[i] < end; i++) {
            if (walk->innermost[i] != caller)
                continue;
            if (!scope) {
                scope = g_memdup2(&(struct scope){.caller = caller, .die = *die}, sizeof *scope);
                g_ptr_array_add(walk->owner, scope);
            }
            walk->innermost[i] = scope;
            walk->unplaced -= !caller;
        }
    }
    return scope;
}

static void walk_children(struct walk *walk, Dwarf_Die *parent, const struct scope *scope,
                          int nesting)
{
    Dwarf_Die die;

    if (nesting > MAX_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        const struct scope *inner = NULL;

        if (tag == (scope ? DW_TAG_inlined_subroutine : DW_TAG_subprogram))
            inner = enter(walk, &die, scope);
        if (inner)
            walk_children(walk, &die, inner, nesting + 1);
        if (scope ? tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
                        tag == DW_TAG_catch_block
                  : tag == DW_TAG_namespace || tag == DW_TAG_module || walk->everywhere)
            walk_children(walk, &die, scope, nesting + 1);
    } while ((scope || walk->unplaced > 0) && dwarf_siblingof(&die, &die) == 0);
}

void scopes_find(Dwarf_Die *unit, const uint64_t *addresses, size_t count,
                 const struct scope **innermost, GPtrArray *owner)
{
    struct walk walk = {addresses, count, count, innermost, owner, false};

    walk_children(&walk, unit, NULL, 0);
    /* Lambdas and the methods of local classes can be defined inside any type or function. */
    walk.everywhere = true;
    if (walk.unplaced > 0)
        walk_children(&walk, unit, NULL, 0);
}

static const char *string_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;

    return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

static bool follow_to_declaration(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;

    return (dwarf_attr(die, DW_AT_abstract_origin, &attribute) ||
            dwarf_attr(die, DW_AT_specification, &attribute)) &&
           dwarf_formref_die(&attribute, die);
}

/* The child of `parent` that is `target` or has it inside. */
static bool child_around(Dwarf_Die *parent, const Dwarf_Die *target, Dwarf_Die *child)
{
    Dwarf_Die next;

    if (dwarf_child(parent, child) != 0)
        return false;
    while (dwarf_siblingof(child, &next) == 0 && next.addr <= target->addr)
        *child = next;
    return true;
}

static const char *scope_name(Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    int tag = dwarf_tag(die);

    if (name || tag == DW_TAG_lexical_block)
        return name;
    return tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed}";
}

/* GCC gives no linkage name to a function that is local to its file. */
static GPtrArray *scopes_around(Dwarf_Die *declaration)
{
    Dwarf_Die around, child;

    if (!dwarf_diecu(declaration, &around, NULL, NULL))
        return NULL;
    switch (dwarf_srclang(&around)) {
    case DW_LANG_C89:
    case DW_LANG_C:
    case DW_LANG_C99:
    case DW_LANG_C11:
    case DW_LANG_Go:
        return NULL;
    default:
        break;
    }

    GPtrArray *names = g_ptr_array_new();
    for (; child_around(&around, declaration, &child) && child.addr < declaration->addr;
         around = child)
        g_ptr_array_add(names, (void *)scope_name(&child));
    return names;
}

struct spelling spelling_of(Dwarf_Die die)
{
    struct spelling name = {0};
    int references = 0;

    do {
        if (!name.linkage)
            name.linkage = string_of(&die, DW_AT_linkage_name);
        if (!name.linkage)
            name.linkage = string_of(&die, DW_AT_MIPS_linkage_name);
        if (!name.plain)
            name.plain = string_of(&die, DW_AT_name);
    } while (!(name.linkage && name.plain) && references++ < MAX_REFERENCES &&
             follow_to_declaration(&die));
    if (!name.linkage && name.plain)
        name.around = scopes_around(&die);
    return name;
}
