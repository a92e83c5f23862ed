/*
 * Kernel names from kallsyms. The kernel's own text never changes, and is read once. Modules and
 * BPF programs come and go at the same addresses, so a batch with such an address reads again.
 */
#include <glib.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "unwind/bisect.h"
#include "unwind/symbols/demangle.h"
#include "unwind/symbols/names.h"

/* kallsyms gives no sizes. Beyond this, an address is in code that is no longer listed. */
#define MAX_LOADED_SYMBOL_SIZE (256 << 10)
#define NO_NAME UINT32_MAX

struct __attribute__((packed)) kernel_symbol {
    uint64_t address;
    uint32_t name; /* an offset in `names`; NO_NAME for what only ends the symbol before it */
};

struct kernel_namer {
    pthread_mutex_t lock;
    kallsyms_open_fn *open;
    void *context;
    GArray *symbols;
    GString *names;
    bool loaded;
    uint64_t own_start, own_end; /* of the code that is not in a module or BPF program */
};

struct kernel_namer *kernel_namer_new(kallsyms_open_fn *open_kallsyms, void *context)
{
    struct kernel_namer *namer = g_new0(struct kernel_namer, 1);

    pthread_mutex_init(&namer->lock, NULL);
    namer->open = open_kallsyms;
    namer->context = context;
    namer->symbols = g_array_new(false, false, sizeof(struct kernel_symbol));
    namer->names = g_string_new(NULL);
    return namer;
}

void kernel_namer_free(struct kernel_namer *namer)
{
    if (!namer)
        return;
    g_array_unref(namer->symbols);
    g_string_free(namer->names, true);
    pthread_mutex_destroy(&namer->lock);
    g_free(namer);
}

static const struct kernel_symbol *symbol_at(const struct kernel_namer *namer, size_t index)
{
    return &g_array_index(namer->symbols, struct kernel_symbol, index);
}

/* Padding before a function, the ends of sections, and Arm's mapping symbols. */
static bool is_marker(const char *name)
{
    return g_str_has_prefix(name, "__pfx_") || g_str_has_prefix(name, "__cfi_") || name[0] == '$' ||
           g_str_equal(name, "_etext") || g_str_equal(name, "_einittext") ||
           (g_str_has_prefix(name, "__") &&
            (g_str_has_suffix(name, "text_start") || g_str_has_suffix(name, "text_end")));
}

/* A line is "ADDRESS TYPE NAME", and then "\t[OWNER]" for what was loaded. */
static void add_line(struct kernel_namer *namer, char *line)
{
    char *rest;
    struct kernel_symbol symbol = {.address = strtoull(line, &rest, 16), .name = NO_NAME};

    if (symbol.address == 0 || rest[0] != ' ' || !rest[1] || rest[2] != ' ')
        return;
    char *name = rest + 3;
    size_t length = strcspn(name, "\t\n");
    bool is_own = name[length] != '\t';
    name[length] = '\0';

    if (strchr("tTwW", rest[1])) {
        if (is_own) {
            namer->own_start = MIN(namer->own_start, symbol.address);
            namer->own_end = MAX(namer->own_end, symbol.address);
        }
        if (!is_marker(name)) {
            symbol.name = namer->names->len;
            g_string_append_len(namer->names, name, (gssize)length + 1);
        }
    }

    /* One nameless entry ends a function as well as many do. */
    size_t count = namer->symbols->len;
    if (symbol.name == NO_NAME && is_own &&
        (g_str_has_prefix(name, "__pfx_") || !count ||
         symbol_at(namer, count - 1)->name == NO_NAME))
        return;
    g_array_append_val(namer->symbols, symbol);
}

/* kallsyms lists the best of several aliases first, and a look-up takes the last. */
static int compare_symbols(const void *left, const void *right)
{
    const struct kernel_symbol *a = left, *b = right;

    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return (a->name < b->name) - (a->name > b->name);
}

static void load(struct kernel_namer *namer)
{
    int fd = namer->open(namer->context);
    FILE *stream = fd >= 0 ? fdopen(fd, "r") : NULL;
    char line[1024];

    namer->loaded = true;
    if (!stream) {
        if (fd >= 0)
            close(fd);
        return;
    }
    g_array_set_size(namer->symbols, 0);
    g_string_truncate(namer->names, 0);
    namer->own_start = UINT64_MAX;
    namer->own_end = 0;
    /* If the addresses are hidden, all are zero. So are a few per-CPU ones in any case. */
    for (size_t count = 0; fgets(line, sizeof line, stream); count++) {
        add_line(namer, line);
        if (count == 4096 && namer->symbols->len == 0)
            break;
    }
    fclose(stream);
    if (namer->symbols->len > 0)
        qsort(namer->symbols->data, namer->symbols->len, sizeof(struct kernel_symbol),
              compare_symbols);
}

static bool is_own_code(const struct kernel_namer *namer, uint64_t address)
{
    return address >= namer->own_start && address < namer->own_end;
}

static const char *find(const struct kernel_namer *namer, uint64_t address)
{
    size_t count = COUNT_LEADING(i, namer->symbols->len, symbol_at(namer, i)->address <= address);
    const struct kernel_symbol *symbol = count ? symbol_at(namer, count - 1) : NULL;

    if (!symbol || symbol->name == NO_NAME ||
        (!is_own_code(namer, address) && address - symbol->address >= MAX_LOADED_SYMBOL_SIZE))
        return NULL;
    return namer->names->str + symbol->name;
}

static bool needs_load(const struct kernel_namer *namer, const uint64_t *addresses, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!namer->loaded || !is_own_code(namer, addresses[i]))
            return true;
    }
    return false;
}

bool kernel_namer_name(struct kernel_namer *namer, const uint64_t *addresses, size_t count,
                       names_fn *receive, void *context)
{
    g_autoptr(Demangler) demangler = demangler_new();

    pthread_mutex_lock(&namer->lock);
    if (needs_load(namer, addresses, count))
        load(namer);
    for (size_t i = 0; i < count; i++) {
        const char *symbol = find(namer, addresses[i]);
        const char *name = symbol ? demangler_name(demangler, symbol) : UNKNOWN_KERNEL_NAME;
        receive(i, &(struct source_name){.function = name}, 1, context);
    }
    bool visible = !namer->loaded || namer->symbols->len > 0;
    pthread_mutex_unlock(&namer->lock);
    return visible;
}
