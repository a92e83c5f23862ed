/*
 * Names a batch of one DSO's addresses: from its cache, and the rest from its symbols and, by way
 * of a child, its debug information. Only the answers are kept.
 */
#include <inttypes.h>

#include "unwind/dso_file.h"
#include "unwind/quarantine.h"
#include "unwind/symbols/addresses.h"
#include "unwind/symbols/debug_file.h"
#include "unwind/symbols/dso_files.h"
#include "unwind/symbols/function_names.h"
#include "unwind/symbols/names.h"

#define DEFAULT_CHILD_MEMORY (UINT64_C(1) << 30)
#define MAX_CACHE_BYTES (8 << 20)
/* Thrifty naming gives a DSO's children a fiftieth of a CPU, and lets them save up ten seconds. */
#define THRIFTY_SHARE 50
#define THRIFTY_SAVINGS_US (10 * G_TIME_SPAN_SECOND)

struct dso_namer {
    struct downloads *downloads;
    struct debug_readers *readers;
    struct child_usage usage;
    atomic_uint_least64_t addresses;
};

struct dso_state {
    struct name_cache *cache;
    struct dso_files files;
    int64_t paid_until_us; /* when the children's share will have covered what they have used */
};

/* The addresses of a call that are not in the cache. */
struct batch {
    struct dso_namer *namer;
    struct dso *dso;
    struct dso_state *state;
    bool thrifty;
    bool provisional; /* debug information was left unread, so the names are not to be kept */
    uint64_t *addresses;
    size_t count;

    struct function_name *functions;
    size_t *asked; /* for each address put to the child, its index here */
};

struct dso_namer *dso_namer_new(const struct dso_namer_options *options)
{
    struct dso_namer *namer = g_new0(struct dso_namer, 1);

    namer->downloads =
        downloads_new(options->debuginfod_urls, options->download_wait_ms, &namer->usage);
    namer->readers = debug_readers_new(options->child_memory_bytes ? options->child_memory_bytes
                                                                   : DEFAULT_CHILD_MEMORY,
                                       &namer->usage);
    return namer;
}

void dso_namer_free(struct dso_namer *namer)
{
    if (!namer)
        return;
    debug_readers_free(namer->readers);
    downloads_free(namer->downloads);
    g_free(namer);
}

void dso_namer_read_stats(struct dso_namer *namer, struct dso_namer_stats *stats)
{
    debug_readers_sweep(namer->readers);
    *stats = (struct dso_namer_stats){
        .addresses = namer->addresses,
        .children = namer->usage.count,
        .child_cpu_ns = namer->usage.cpu_ns,
        .child_peak_bytes = namer->usage.peak_bytes,
    };
}

static struct dso_state *dso_state_new(void)
{
    struct dso_state *state = g_new(struct dso_state, 1);

    *state = (struct dso_state){.cache = name_cache_new(), .files = DSO_FILES_INIT};
    return state;
}

static void dso_state_free(void *data)
{
    struct dso_state *state = data;

    dso_files_close(&state->files);
    name_cache_free(state->cache);
    g_free(state);
}

static void forget_names(struct dso_state *state)
{
    name_cache_free(state->cache);
    state->cache = name_cache_new();
}

/* `names` are from debug information, and may be none. A symbol makes the better function name. */
static void add_names(struct batch *batch, size_t index, const struct source_name *names,
                      size_t depth)
{
    const struct function_name *function = &batch->functions[index];
    struct name_cache *cache = batch->state->cache;
    struct source_name chain[MAX_INLINE_DEPTH];
    size_t length = 0;

    chain[0] = function->name;
    for (size_t i = 0; i < depth; i++) {
        if (i > 0 && !names[i].function)
            continue;
        chain[length++] = (struct source_name){
            .function = i == 0 && function->name.function
                            ? function->name.function
                            : name_cache_intern(cache, names[i].function),
            .file = name_cache_intern(cache, names[i].file),
            .line = names[i].line,
        };
    }
    if (!chain[0].function) {
        g_autofree char *file = g_path_get_basename(dso_path(batch->dso));
        g_autofree char *name = g_strdup_printf("%s+0x%" PRIx64, file, function->start);
        chain[0].function = name_cache_intern(cache, name);
    }
    name_cache_add(cache, batch->addresses[index], chain, MAX(length, 1));
}

static void receive_debug_names(size_t index, const struct source_name *names, size_t depth,
                                void *context)
{
    struct batch *batch = context;

    add_names(batch, batch->asked[index], names, depth);
}

static void read_debug_info(struct batch *batch, const struct elf_file *file)
{
    struct dso_state *state = batch->state;
    int64_t now_us = g_get_monotonic_time();

    batch->provisional =
        batch->thrifty && state->paid_until_us - now_us > THRIFTY_SAVINGS_US * THRIFTY_SHARE;
    if (batch->provisional)
        return;

    g_autofree uint64_t *addresses = g_new(uint64_t, batch->count);
    struct debug_query query = {
        .task = DEBUG_TASK_DWARF,
        .file = file->fd,
        .supplement = state->files.supplement_fd,
        .addresses = addresses,
        .more_soon = !batch->thrifty,
    };
    /* No unit covers a stub, and finding that out would take reading them all. */
    for (size_t i = 0; i < batch->count; i++) {
        if (!batch->functions[i].is_stub) {
            batch->asked[query.count] = i;
            addresses[query.count++] = batch->addresses[i];
        }
    }
    uint64_t cpu_ns = debug_query_run(batch->namer->readers, &query, receive_debug_names, batch);
    if (batch->thrifty)
        state->paid_until_us =
            MAX(state->paid_until_us, now_us) + (int64_t)cpu_ns / 1000 * THRIFTY_SHARE;
}

static void name_batch(struct batch *batch)
{
    g_autoptr(ElfFile) binary = dso_files_open_binary(batch->dso);
    g_autoptr(ElfFile) debug = dso_files_open_debug(&batch->state->files, batch->dso);
    struct function_search search = {
        .dso = batch->dso,
        .binary = binary,
        .debug = debug,
        .addresses = batch->addresses,
        .count = batch->count,
        .cache = batch->state->cache,
        .readers = batch->namer->readers,
    };
    const struct elf_file *dwarf = debug_file_has_dwarf(debug) ? debug : binary;
    size_t depth;

    batch->functions = g_new0(struct function_name, batch->count);
    batch->asked = g_new(size_t, batch->count);
    function_names_find(&search, batch->functions);
    if (debug_file_has_dwarf(dwarf))
        read_debug_info(batch, dwarf);
    for (size_t i = 0; i < batch->count; i++) {
        if (!name_cache_find(search.cache, batch->addresses[i], &depth))
            add_names(batch, i, NULL, 0);
    }
    g_free(batch->functions);
    g_free(batch->asked);
    batch->namer->addresses += batch->count;
}

static void name_missing(struct batch *batch, const uint64_t *addresses, size_t count)
{
    size_t missing = 0, depth;

    for (size_t i = 0; i < count; i++) {
        if (!name_cache_find(batch->state->cache, addresses[i], &depth))
            batch->addresses[missing++] = addresses[i];
    }
    batch->count = addresses_sort_unique(batch->addresses, missing);
    if (batch->count > 0)
        name_batch(batch);
}

static void name_addresses(struct batch batch, const uint64_t *addresses, size_t count,
                           names_fn *receive, void *context)
{
    g_autofree uint64_t *missing = g_new(uint64_t, count);
    struct dso_names *slot = dso_lock_names(batch.dso);

    if (!slot->state)
        *slot = (struct dso_names){.state = dso_state_new(), .free = dso_state_free};
    struct dso_state *state = batch.state = slot->state;
    batch.addresses = missing;
    quarantine_enter(batch.dso);
    if (dso_files_refresh(&state->files, batch.dso, batch.namer->downloads) ||
        name_cache_bytes(state->cache) > MAX_CACHE_BYTES)
        forget_names(state);

    bool was_rewritten = dso_check_file(batch.dso) == DSO_FILE_REWRITTEN;
    name_missing(&batch, addresses, count);
    /* What was read while the file changed may be from either version of it. */
    if (!was_rewritten && dso_check_file(batch.dso) == DSO_FILE_REWRITTEN) {
        forget_names(state);
        name_missing(&batch, addresses, count);
    }
    quarantine_leave();

    for (size_t i = 0; i < count; i++) {
        size_t depth;
        const struct source_name *names = name_cache_find(state->cache, addresses[i], &depth);
        receive(i, names, depth, context);
    }
    for (size_t i = 0; batch.provisional && i < batch.count; i++)
        name_cache_remove(state->cache, missing[i]);
    slot->bytes = name_cache_bytes(state->cache);
    dso_unlock_names(batch.dso);
    debug_readers_sweep(batch.namer->readers);
}

void dso_namer_name(struct dso_namer *namer, struct dso *dso, const uint64_t *addresses,
                    size_t count, names_fn *receive, void *context)
{
    name_addresses((struct batch){.namer = namer, .dso = dso}, addresses, count, receive, context);
}

void dso_namer_name_thriftily(struct dso_namer *namer, struct dso *dso, const uint64_t *addresses,
                              size_t count, names_fn *receive, void *context)
{
    name_addresses((struct batch){.namer = namer, .dso = dso, .thrifty = true}, addresses, count,
                   receive, context);
}
