#include "daemon/code.h"

#include <glib.h>
#include <string.h>

struct code kernel_code = {.references = 1};

struct code *code_new_file(const char *path, struct dso *dso)
{
    static const char deleted[] = " (deleted)";
    size_t length = strlen(path) - (g_str_has_suffix(path, deleted) ? strlen(deleted) : 0);
    struct code *code = g_new(struct code, 1);
    *code = (struct code){
        .references = 1, .kind = MAPPING_FILE, .path = g_strndup(path, length), .dso = dso};
    return code;
}

struct code *code_new_jit(struct jit_source *source)
{
    struct code *code = g_new(struct code, 1);
    *code = (struct code){.references = 1, .kind = MAPPING_JIT, .jit = source};
    return code;
}

struct code *code_ref(struct code *code)
{
    if (code)
        refcount_take(&code->references);
    return code;
}

void code_unref(struct code *code)
{
    if (!code || !refcount_drop(&code->references))
        return;
    if (code->dso)
        dso_unref(code->dso);
    jit_source_unref(code->jit);
    g_free(code->path);
    g_free(code);
}

bool memory_map_is_anonymous(const struct memory_map *map)
{
    static const char *const prefixes[] = {"//anon", "[anon",     "[heap]",        "[stack",
                                           "/SYSV",  "/dev/zero", "/anon_hugepage"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(map->path, prefixes[i]))
            return true;
    return map->path[0] == '\0';
}
