#include "unwind/symbols/function_names.h"

#include "unwind/dso_file.h"
#include "unwind/symbols/addresses.h"
#include "unwind/symbols/demangle.h"
#include "unwind/symbols/plt.h"
#include "unwind/symbols/symbol_table.h"

struct pass {
    const struct function_search *search;
    struct function_name *functions;
    GStringChunk *symbols;
    struct demangler *demangler;
    size_t index;
};

static const char *readable(struct pass *pass, const char *symbol)
{
    return name_cache_intern(pass->search->cache, demangler_name(pass->demangler, symbol));
}

/* The full table if there is one, else the exported symbols. */
static void search_symbols(struct pass *pass, const uint64_t *addresses, size_t count,
                           struct symbol_match *matches)
{
    const struct elf_file *file = pass->search->binary;
    const GElf_Shdr *table = elf_file_section_of_type(pass->search->debug, SHT_SYMTAB);

    symbol_table_search(pass->search->debug, table, addresses, count, matches, pass->symbols);
    if (table)
        return;
    /* A table may have been stripped of some symbols, even of exported ones. */
    symbol_table_search(file, elf_file_section_of_type(file, SHT_SYMTAB), addresses, count, matches,
                        pass->symbols);
    symbol_table_search(file, elf_file_section_of_type(file, SHT_DYNSYM), addresses, count, matches,
                        pass->symbols);
}

static void name_from_symbols(struct pass *pass, const struct symbol_match *matches)
{
    for (size_t i = 0; i < pass->search->count; i++) {
        if (matches[i].name)
            pass->functions[i].name.function = i > 0 && matches[i].name == matches[i - 1].name
                                                   ? pass->functions[i - 1].name.function
                                                   : readable(pass, matches[i].name);
    }
}

static void receive_mini_symbol(size_t index, const struct source_name *names, size_t depth,
                                void *context)
{
    struct pass *pass = context;
    struct source_name *name = &pass->functions[index].name;

    (void)depth;
    if (!name->function)
        name->function = name_cache_intern(pass->search->cache, names[0].function);
}

static void name_from_mini_debug_info(struct pass *pass)
{
    const struct function_search *search = pass->search;
    bool complete = true;

    for (size_t i = 0; i < search->count; i++)
        complete &= pass->functions[i].name.function != NULL;
    if (complete || search->debug || !elf_file_section(search->binary, ".gnu_debugdata"))
        return;

    struct debug_query query = {
        .task = DEBUG_TASK_MINI,
        .file = search->binary->fd,
        .supplement = -1,
        .addresses = search->addresses,
        .count = search->count,

    };
    debug_query_run(search->readers, &query, receive_mini_symbol, pass);
}

/* A stub that leads to an IFUNC of the same file is known by the symbol of the resolver. */
static void name_resolvers(struct pass *pass, struct plt_target *targets, size_t count)
{
    g_autofree uint64_t *resolvers = g_new(uint64_t, count);
    g_autofree struct symbol_match *matches = g_new0(struct symbol_match, count);
    size_t found = 0;

    for (size_t i = 0; i < count; i++) {
        if (targets[i].resolver)
            resolvers[found++] = targets[i].resolver;
    }
    found = addresses_sort_unique(resolvers, found);
    search_symbols(pass, resolvers, found, matches);
    for (size_t i = 0; i < count; i++) {
        if (targets[i].resolver)
            targets[i].symbol =
                matches[address_lower_bound(resolvers, found, targets[i].resolver)].name;
    }
}

static void name_stubs(struct pass *pass)
{
    const struct function_search *search = pass->search;
    g_autofree uint64_t *stubs = g_new(uint64_t, search->count);
    size_t count = 0;

    for (size_t i = 0; i < search->count; i++) {
        pass->functions[i].is_stub = plt_holds(search->binary, search->addresses[i]);
        if (pass->functions[i].is_stub)
            stubs[count++] = search->addresses[i];
    }
    if (count == 0)
        return;

    g_autofree struct plt_target *targets = g_new(struct plt_target, count);
    plt_find_targets(search->binary, stubs, count, targets, pass->symbols);
    name_resolvers(pass, targets, count);
    for (size_t i = 0, stub = 0; i < search->count; i++) {
        if (!pass->functions[i].is_stub)
            continue;
        const char *symbol = targets[stub++].symbol;
        g_autofree char *name =
            symbol ? g_strconcat(demangler_name(pass->demangler, symbol), "@plt", NULL) : NULL;
        pass->functions[i].name.function = name_cache_intern(search->cache, name ? name : "[plt]");
    }
}

static void receive_go_source(const struct go_source *source, void *context)
{
    struct pass *pass = context;

    pass->functions[pass->index].name = (struct source_name){
        .function = name_cache_intern(pass->search->cache, source->function),
        .file = name_cache_intern(pass->search->cache, source->file),
        .line = source->line,
    };
}

/*
 * A symbol with no size names the function that the unwind tables start there. Where they know of
 * none, only an assembler's label is trusted to reach as far as the next symbol.
 */
static void place_nameless(struct pass *pass, size_t index, const struct symbol_match *match)
{
    struct function_name *function = &pass->functions[index];
    uint64_t address = pass->search->addresses[index], start = address;
    bool known = dso_function_start(pass->search->dso, address, &start);

    function->start = known ? MAX(start, match->boundary) : address;
    if (match->label &&
        (function->start == match->boundary || (!known && !match->label_is_function)))
        function->name.function = readable(pass, match->label);
}

void function_names_find(const struct function_search *search, struct function_name *functions)
{
    g_autofree struct symbol_match *matches = g_new0(struct symbol_match, search->count);
    g_autoptr(GStringChunk) symbols = g_string_chunk_new(16384);
    g_autoptr(Demangler) demangler = demangler_new();
    struct pass pass = {
        .search = search,
        .functions = functions,
        .symbols = symbols,
        .demangler = demangler,
    };

    search_symbols(&pass, search->addresses, search->count, matches);
    name_from_symbols(&pass, matches);
    name_stubs(&pass);
    for (pass.index = 0; pass.index < search->count; pass.index++)
        dso_go_source(search->dso, search->addresses[pass.index], receive_go_source, &pass);
    name_from_mini_debug_info(&pass);
    for (size_t i = 0; i < search->count; i++) {
        if (!functions[i].name.function)
            place_nameless(&pass, i, &matches[i]);
    }
}
