#include "daemon/replay/recorded_files.h"

#include <inttypes.h>
#include <sys/utsname.h>

#include "collectors/descriptor.h"
#include "collectors/privileged.h"
#include "daemon/catalog.h"
#include "daemon/sysroot.h"

struct recorded_files {
    struct pipeline *pipeline;
    const struct config *config;
    const struct perf_header *header;
    GHashTable *codes;    /* a file's identity and path, as text, to struct code */
    GHashTable *problems; /* struct code to text */
};

struct recorded_files *recorded_files_new(struct pipeline *pipeline, const struct config *config,
                                          const struct perf_header *header)
{
    struct recorded_files *files = g_new(struct recorded_files, 1);
    *files = (struct recorded_files){
        .pipeline = pipeline,
        .config = config,
        .header = header,
        .codes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)code_unref),
        .problems = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    return files;
}

void recorded_files_free(struct recorded_files *files)
{
    g_hash_table_unref(files->codes);
    g_hash_table_unref(files->problems);
    g_free(files);
}

bool recorded_files_are_local(const struct recorded_files *files)
{
    struct utsname here;
    return uname(&here) == 0 && g_strcmp0(files->header->host, here.nodename) == 0 &&
           g_strcmp0(files->header->release, here.release) == 0;
}

/* perf cuts a long build ID short, and older versions pad a short one with zeros. */
static bool has_build_id(struct dso *dso, const char *recorded)
{
    const char *actual = dso_build_id(dso);
    size_t shared = actual ? MIN(strlen(actual), strlen(recorded)) : 0;
    return shared > 0 && strncmp(actual, recorded, shared) == 0 &&
           recorded[shared + strspn(recorded + shared, "0")] == '\0';
}

/* `perf record` keeps a copy of each binary that it sampled, and of the vDSO. */
static struct dso *find_in_perf_cache(struct recorded_files *files, const char *path,
                                      const char *build_id)
{
    g_autofree char *copy =
        g_strdup_printf("%s/.debug/.build-id/%.2s/%s/%s", g_get_home_dir(), build_id, build_id + 2,
                        g_str_equal(path, VDSO_NAME) ? "vdso" : "elf");
    return sysroot_open(files->pipeline, &(struct config){0}, copy, build_id, NULL);
}

/* With no build ID to go by, the very inode must still be there. */
static bool is_still_there(const struct memory_map *map)
{
    auto_close int fd = privileged_open_mapping(0, map, HOST_VIEW);
    return fd >= 0;
}

static struct dso *find_dso(struct recorded_files *files, const struct memory_map *map,
                            const char *path, const char *build_id, const char **problem)
{
    bool vdso = g_str_equal(path, VDSO_NAME);
    struct dso *dso = vdso ? own_vdso(files->pipeline->cache)
                           : sysroot_open(files->pipeline, files->config, path, NULL, NULL);
    bool same = dso && (build_id ? has_build_id(dso, build_id)
                        : vdso   ? recorded_files_are_local(files) && map->start > UINT32_MAX
                                 : files->config->sysroot || is_still_there(map));
    if (same)
        return dso;

    *problem = vdso || !dso ? "was not found; give the recorded system's files with --sysroot"
               : build_id   ? "has another build ID than the recorded one, and is not used"
                            : "is not the file that was recorded, and is not used; if it has the "
                              "same contents, give --sysroot /";
    g_clear_pointer(&dso, dso_unref);
    return build_id ? find_in_perf_cache(files, path, build_id) : NULL;
}

struct code *recorded_files_find(struct recorded_files *files, const struct memory_map *map)
{
    if (memory_map_is_anonymous(map) || g_str_has_prefix(map->path, "/memfd:"))
        return NULL;
    g_autofree char *own_id =
        map->build_id_size ? build_id_to_text(map->build_id, map->build_id_size) : NULL;
    const char *build_id =
        own_id ? own_id : g_hash_table_lookup(files->header->build_ids, map->path);
    g_autofree char *key = g_strdup_printf("%" PRIx64 " %" PRIx64 " %s %s", map->file.inode,
                                           map->file.generation, own_id ? own_id : "", map->path);
    struct code *code = g_hash_table_lookup(files->codes, key);
    if (code)
        return code;

    const char *problem = NULL;
    code = code_new_file(map->path, NULL);
    code->dso = find_dso(files, map, code->path, build_id, &problem);
    if (!code->dso)
        g_hash_table_insert(files->problems, code, g_strdup_printf("%s %s", code->path, problem));
    g_hash_table_insert(files->codes, g_steal_pointer(&key), code);
    return code;
}

char *recorded_files_take_problem(struct recorded_files *files, const struct code *code)
{
    char *problem = NULL;
    g_hash_table_steal_extended(files->problems, code, NULL, (void **)&problem);
    return problem;
}
