/*
 * Names a batch of one DSO's addresses: from its cache, and the rest from its symbols and, by way
 * of a child, its debug information. Only the answers are kept.
 */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "unwind/dso_file.h"
#include "unwind/symbols/addresses.h"
#include "unwind/symbols/debug_file.h"
#include "unwind/symbols/download.h"
#include "unwind/symbols/function_names.h"
#include "unwind/symbols/names.h"

#define DEFAULT_CHILD_MEMORY (UINT64_C(1) << 30)
#define MAX_CACHE_BYTES (8 << 20)
/* A debug package may be installed at any time. */
#define LOOK_AGAIN_US (5 * G_TIME_SPAN_SECOND)

struct dso_namer {
    struct downloads *downloads;
    uint64_t child_memory_bytes;
    struct child_usage usage;
    atomic_uint_least64_t addresses;
};

struct dso_state {
    struct name_cache *cache;
    int debug_fd, supplement_fd; /* negative until found */
    bool has_all_files;
    int64_t look_again_us;
};

/* The addresses of a batch that are not in the cache. */
struct batch {
    struct name_cache *cache;
    uint64_t *addresses;
    size_t count;
    struct function_name *functions;
    size_t *asked; /* for each address put to the child, its index here */
    const char *file_name;
};

struct dso_namer *dso_namer_new(const struct dso_namer_options *options)
{
    struct dso_namer *namer = g_new0(struct dso_namer, 1);

    namer->downloads =
        downloads_new(options->debuginfod_urls, options->download_wait_ms, &namer->usage);
    namer->child_memory_bytes =
        options->child_memory_bytes ? options->child_memory_bytes : DEFAULT_CHILD_MEMORY;
    return namer;
}

void dso_namer_free(struct dso_namer *namer)
{
    if (!namer)
        return;
    downloads_free(namer->downloads);
    g_free(namer);
}

void dso_namer_read_stats(struct dso_namer *namer, struct dso_namer_stats *stats)
{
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

    *state = (struct dso_state){.cache = name_cache_new(), .debug_fd = -1, .supplement_fd = -1};
    return state;
}

static void dso_state_free(void *data)
{
    struct dso_state *state = data;

    if (state->debug_fd >= 0)
        close(state->debug_fd);
    if (state->supplement_fd >= 0)
        close(state->supplement_fd);
    name_cache_free(state->cache);
    g_free(state);
}

static void forget_names(struct dso_state *state)
{
    name_cache_free(state->cache);
    state->cache = name_cache_new();
}

static struct elf_file *open_binary(struct dso *dso)
{
    return dso_check_file(dso) == DSO_FILE_REWRITTEN ? NULL : elf_file_open(dso_fd(dso));
}

/* A debug file can be overwritten with the next build's. */
static struct elf_file *open_debug_file(struct dso *dso, const struct dso_state *state)
{
    g_autoptr(elf_file) file = elf_file_open(state->debug_fd);

    if (file && file->build_id && g_strcmp0(file->build_id, dso_build_id(dso)) != 0)
        return NULL;
    return g_steal_pointer(&file);
}

/* Returns whether it found a file that was missing before. */
static bool find_debug_files(struct dso_namer *namer, struct dso *dso, struct dso_state *state)
{
    g_autoptr(elf_file) file = open_binary(dso);
    bool found = false;

    if (!debug_file_has_dwarf(file)) {
        if (state->debug_fd < 0) {
            state->debug_fd = debug_file_open(dso);
            if (state->debug_fd < 0)
                state->debug_fd = downloads_open(namer->downloads, dso_build_id(dso));
            if (state->debug_fd < 0)
                return false;
            found = true;
        }
        elf_file_close(file);
        file = open_debug_file(dso, state);
    }

    g_autofree char *supplement_id = debug_file_supplement_id(file);
    if (supplement_id) {
        state->supplement_fd = debug_file_open_supplement(dso, file);
        if (state->supplement_fd < 0)
            state->supplement_fd = downloads_open(namer->downloads, supplement_id);
    }
    state->has_all_files = !supplement_id || state->supplement_fd >= 0;
    return found || state->supplement_fd >= 0;
}

static void refresh(struct dso_namer *namer, struct dso *dso, struct dso_state *state)
{
    bool downloading = state->debug_fd == -EAGAIN || state->supplement_fd == -EAGAIN;

    if (name_cache_bytes(state->cache) > MAX_CACHE_BYTES)
        forget_names(state);
    if (state->has_all_files || (!downloading && g_get_monotonic_time() < state->look_again_us))
        return;
    if (find_debug_files(namer, dso, state))
        forget_names(state);
    state->look_again_us = g_get_monotonic_time() + LOOK_AGAIN_US;
}

/* `names` are from debug information, and may be none. A symbol makes the better function name. */
static void add_names(struct batch *batch, size_t index, const struct source_name *names,
                      size_t depth)
{
    const struct function_name *function = &batch->functions[index];
    struct source_name chain[MAX_INLINE_DEPTH];
    size_t length = 0;

    chain[0] = function->name;
    for (size_t i = 0; i < depth; i++) {
        if (i > 0 && !names[i].function)
            continue;
        chain[length++] = (struct source_name){
            .function = i == 0 && function->name.function
                            ? function->name.function
                            : name_cache_intern(batch->cache, names[i].function),
            .file = name_cache_intern(batch->cache, names[i].file),
            .line = names[i].line,
        };
    }
    if (!chain[0].function) {
        g_autofree char *name = g_strdup_printf("%s+0x%" PRIx64, batch->file_name, function->start);
        chain[0].function = name_cache_intern(batch->cache, name);
    }
    name_cache_add(batch->cache, batch->addresses[index], chain, MAX(length, 1));
}

static void receive_debug_names(size_t index, const struct source_name *names, size_t depth,
                                void *context)
{
    struct batch *batch = context;

    add_names(batch, batch->asked[index], names, depth);
}

static void read_debug_info(struct dso_namer *namer, struct batch *batch, int fd, int supplement_fd)
{
    g_autofree uint64_t *addresses = g_new(uint64_t, batch->count);
    g_autofree size_t *asked = g_new(size_t, batch->count);
    struct debug_query query = {
        .task = DEBUG_TASK_DWARF,
        .file = fd,
        .supplement = supplement_fd,
        .addresses = addresses,
        .memory_bytes = namer->child_memory_bytes,
    };

    /* No unit covers a stub, and finding that out would take reading them all. */
    for (size_t i = 0; i < batch->count; i++) {
        if (!batch->functions[i].is_stub) {
            asked[query.count] = i;
            addresses[query.count++] = batch->addresses[i];
        }
    }
    batch->asked = asked;
    debug_query_run(&query, &namer->usage, receive_debug_names, batch);
    batch->asked = NULL;
}

static void name_batch(struct dso_namer *namer, struct dso *dso, const struct dso_state *state,
                       struct batch *batch)
{
    g_autoptr(elf_file) binary = open_binary(dso);
    g_autoptr(elf_file) debug = open_debug_file(dso, state);
    struct function_search search = {
        .dso = dso,
        .binary = binary,
        .debug = debug,
        .addresses = batch->addresses,
        .count = batch->count,
        .cache = batch->cache,
        .usage = &namer->usage,
        .child_memory_bytes = namer->child_memory_bytes,
    };
    size_t depth;

    function_names_find(&search, batch->functions);
    const struct elf_file *dwarf = debug_file_has_dwarf(debug) ? debug : binary;
    if (debug_file_has_dwarf(dwarf))
        read_debug_info(namer, batch, dwarf->fd, state->supplement_fd);
    for (size_t i = 0; i < batch->count; i++) {
        if (!name_cache_find(batch->cache, batch->addresses[i], &depth))
            add_names(batch, i, NULL, 0);
    }
}

static void name_missing(struct dso_namer *namer, struct dso *dso, const struct dso_state *state,
                         const uint64_t *addresses, size_t count)
{
    g_autofree uint64_t *missing = g_new(uint64_t, count);
    size_t missing_count = 0, depth;

    for (size_t i = 0; i < count; i++) {
        if (!name_cache_find(state->cache, addresses[i], &depth))
            missing[missing_count++] = addresses[i];
    }
    missing_count = addresses_sort_unique(missing, missing_count);
    if (missing_count == 0)
        return;

    g_autofree struct function_name *functions = g_new0(struct function_name, missing_count);
    g_autofree char *file_name = g_path_get_basename(dso_path(dso));
    struct batch batch = {
        .cache = state->cache,
        .addresses = missing,
        .count = missing_count,
        .functions = functions,
        .file_name = file_name,
    };
    name_batch(namer, dso, state, &batch);
    namer->addresses += missing_count;
}

void dso_namer_name(struct dso_namer *namer, struct dso *dso, const uint64_t *addresses,
                    size_t count, names_fn *receive, void *context)
{
    if (count == 0)
        return;

    struct dso_names *slot = dso_lock_names(dso);
    if (!slot->state)
        *slot = (struct dso_names){.state = dso_state_new(), .free = dso_state_free};
    struct dso_state *state = slot->state;
    bool was_rewritten = dso_check_file(dso) == DSO_FILE_REWRITTEN;

    refresh(namer, dso, state);
    name_missing(namer, dso, state, addresses, count);
    /* What was read while the file changed may be from either version of it. */
    if (!was_rewritten && dso_check_file(dso) == DSO_FILE_REWRITTEN) {
        forget_names(state);
        name_missing(namer, dso, state, addresses, count);
    }

    for (size_t i = 0; i < count; i++) {
        size_t depth;
        const struct source_name *names = name_cache_find(state->cache, addresses[i], &depth);
        receive(i, names, depth, context);
    }
    slot->bytes = name_cache_bytes(state->cache);
    dso_unlock_names(dso);
}
