#include "daemon/catalog.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "collectors/privileged.h"
#include "daemon/jit_watch.h"

struct catalog {
    struct dso_cache *cache;
    GHashTable *files; /* a file's identity and path, as text, to struct code */
    struct code *vdso;
    struct jit_watch *jit_watch;
};

static void note_own_vdso(const struct memory_map *map, void *size)
{
    if (map->start == getauxval(AT_SYSINFO_EHDR))
        *(size_t *)size = map->end - map->start;
}

struct dso *own_vdso(struct dso_cache *cache)
{
    size_t size = 0;
    procfs_read_maps(procfs_open(getpid(), getpid(), PROC_MAPS), note_own_vdso, &size);
    if (size == 0)
        return NULL;
    return dso_cache_add_image(cache, VDSO_NAME, (const void *)getauxval(AT_SYSINFO_EHDR), size);
}

struct catalog *catalog_new(struct dso_cache *cache)
{
    struct catalog *catalog = g_new(struct catalog, 1);
    *catalog = (struct catalog){
        .cache = cache,
        .files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)code_unref),
        .vdso = code_new_file(VDSO_NAME, own_vdso(cache)),
        .jit_watch = jit_watch_new(),
    };
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    jit_watch_free(catalog->jit_watch);
    g_hash_table_unref(catalog->files);
    code_unref(catalog->vdso);
    g_free(catalog);
}

/* Takes `fd`, which may be an errno. */
static struct code *adopt_file(struct catalog *catalog, int fd, const char *path, struct view *view)
{
    struct code *code = code_new_file(path, NULL);
    if (fd >= 0)
        code->dso = dso_cache_add_file(catalog->cache, fd, code->path, view_origin(view));
    return code;
}

/* The kernel has one vDSO for 64-bit programs and another for 32-bit ones. */
static struct code *find_vdso(struct catalog *catalog, uint32_t pid, const struct memory_map *map)
{
    if ((map->start > UINT32_MAX) == (UINTPTR_MAX > UINT32_MAX))
        return code_ref(catalog->vdso);
    return adopt_file(catalog, privileged_copy_vdso(pid), VDSO_NAME, NULL);
}

struct code *catalog_find(struct catalog *catalog, struct image *image,
                          const struct memory_map *map)
{
    uint32_t pid = image->identity->pid;
    if (memory_map_is_anonymous(map) || target_is_jit_dump(map->path))
        return NULL;
    if (g_str_equal(map->path, VDSO_NAME))
        return find_vdso(catalog, pid, map);
    if (map->file.inode == 0)
        return code_new_file(map->path, NULL);

    /* While the DSO holds the file open, no other file can get its inode. */
    g_autofree char *key =
        g_strdup_printf("%" PRIx64 " %" PRIx64 " %" PRIx64 " %s", map->file.device, map->file.inode,
                        map->file.generation, map->path);
    struct code *code = g_hash_table_lookup(catalog->files, key);
    if (code && dso_check_file(code->dso) != DSO_FILE_REWRITTEN)
        return code_ref(code);

    struct view *view = image_view(image);
    int fd = privileged_open_mapping(pid, map, view_number(view));
    if (fd == -ENOEXEC)
        return NULL;
    code = adopt_file(catalog, fd, map->path, view);
    if (code->dso)
        g_hash_table_insert(catalog->files, g_steal_pointer(&key), code_ref(code));
    return code;
}

void catalog_follow_jit(struct catalog *catalog, struct image *image, const struct memory_map *map)
{
    if (!image->jit)
        return;
    struct jit_source *source = image->jit->jit;
    if (jit_source_bind(source, image->view))
        jit_watch_add(catalog->jit_watch, source);
    if (map && target_is_jit_dump(map->path))
        jit_source_add_dump(source, privileged_open_mapping(image->identity->pid, map,
                                                            view_number(image_view(image))));
}

static gboolean is_unused(void *key G_GNUC_UNUSED, void *value, void *context G_GNUC_UNUSED)
{
    const struct code *code = value;
    return code->references == 1;
}

void catalog_sweep(struct catalog *catalog)
{
    g_hash_table_foreach_remove(catalog->files, is_unused, NULL);
}
