#include "daemon/sysroot.h"

#include <string.h>

#include "collectors/descriptor.h"
#include "collectors/privileged.h"
#include "unwind/symbols/debug_file.h"

#define MAX_LINKS 40

struct roots {
    char *sysroot, *debug_dir; /* the second may be NULL */
};

/* A link in a copy of a board's file system means a file of the copy, even if it is absolute. */
static char *resolve_in(const char *root, const char *path)
{
    g_autofree char *resolved = g_canonicalize_filename(path, "/");
    for (size_t end = 0, links = 0; resolved[end] && links < MAX_LINKS;) {
        end += 1 + strcspn(resolved + end + 1, "/");
        g_autofree char *part = g_strndup(resolved, end);
        g_autofree char *full = g_build_filename(root, part, NULL);
        g_autofree char *target = g_file_read_link(full, NULL);
        if (!target)
            continue;
        g_autofree char *directory = g_path_get_dirname(part);
        g_autofree char *followed = g_strconcat(target, resolved + end, NULL);
        g_free(resolved);
        resolved = g_canonicalize_filename(followed, directory);
        end = 0;
        links++;
    }
    return g_build_filename(root, resolved, NULL);
}

/* The debug directory stands for /usr/lib/debug, and for every other directory as well. */
static void add_places(GPtrArray *places, const struct roots *roots, const char *path)
{
    g_ptr_array_add(places, resolve_in(roots->sysroot, path));
    if (!roots->debug_dir)
        return;
    g_autofree char *name = g_path_get_basename(path);
    if (g_str_has_prefix(path, DEBUG_DIRECTORY "/"))
        g_ptr_array_add(places, resolve_in(roots->debug_dir, path + strlen(DEBUG_DIRECTORY)));
    g_ptr_array_add(places, resolve_in(roots->debug_dir, path));
    g_ptr_array_add(places, g_build_filename(roots->debug_dir, name, NULL));
}

static int open_first(void *roots, const char *path)
{
    g_autoptr(GPtrArray) places = g_ptr_array_new_with_free_func(g_free);
    int fd = -ENOENT;
    add_places(places, roots, path);
    /* From the debug directory first: the sysroot may have a stripped file of the same name. */
    for (unsigned i = places->len; i-- > 0 && fd < 0;)
        fd = privileged_open_elf(HOST_VIEW, places->pdata[i]);
    return fd;
}

static struct roots *roots_new(const struct config *config)
{
    struct roots *roots = g_new(struct roots, 1);
    *roots = (struct roots){g_strdup(config->sysroot ? config->sysroot : "/"),
                            g_strdup(config->debug_dir)};
    return roots;
}

static void roots_free(void *context)
{
    struct roots *roots = context;
    g_free(roots->sysroot);
    g_free(roots->debug_dir);
    g_free(roots);
}

enum fitness {
    UNFIT,
    FIT,
    FIT_WITH_SYMBOLS,
    FIT_WITH_DWARF,
};

typedef enum fitness judge_fn(const struct elf_file *file, const char *build_id);

static enum fitness judge_binary(const struct elf_file *file, const char *build_id)
{
    return elf_file_section(file, ".text") &&
                   (!build_id || g_strcmp0(build_id, file->build_id) == 0)
               ? FIT
               : UNFIT;
}

static enum fitness judge_names(const struct elf_file *file, const char *build_id)
{
    if (!file || g_strcmp0(build_id, file->build_id) != 0)
        return UNFIT;
    if (debug_file_has_dwarf(file))
        return FIT_WITH_DWARF;
    return elf_file_section_of_type(file, SHT_SYMTAB) ? FIT_WITH_SYMBOLS : FIT;
}

/* Takes `roots`. */
static struct dso *open_fittest(struct pipeline *pipeline, struct roots *roots,
                                const GPtrArray *places, const char *path, const char *build_id,
                                judge_fn *judge)
{
    enum fitness best = UNFIT;
    auto_close int best_fd = -1;
    for (unsigned i = 0; i < places->len && best < FIT_WITH_DWARF; i++) {
        auto_close int fd = privileged_open_elf(HOST_VIEW, places->pdata[i]);
        g_autoptr(ElfFile) file = elf_file_open(fd);
        enum fitness fitness = judge(file, build_id);
        if (fitness > best) {
            best = fitness;
            descriptor_clear(&best_fd);
            best_fd = descriptor_steal(&fd);
        }
    }
    if (best == UNFIT) {
        roots_free(roots);
        return NULL;
    }
    return dso_cache_add_file(pipeline->cache, descriptor_steal(&best_fd), path,
                              (struct dso_origin){open_first, roots_free, roots});
}

struct dso *sysroot_open(struct pipeline *pipeline, const struct config *config, const char *path,
                         const char *build_id, GError **error)
{
    g_autoptr(GPtrArray) places = g_ptr_array_new_with_free_func(g_free);
    struct roots *roots = roots_new(config);
    add_places(places, roots, path);
    struct dso *dso = open_fittest(pipeline, roots, places, path, build_id, judge_binary);
    if (!dso)
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_NOENT,
                    "%s is missing, or is of another build", (const char *)places->pdata[0]);
    return dso;
}

struct dso *sysroot_open_for_names(struct pipeline *pipeline, const struct config *config,
                                   const char *path, const char *build_id,
                                   const char *const *others)
{
    g_autoptr(GPtrArray) places = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *by_build_id = debug_file_path(build_id);
    struct roots *roots = roots_new(config);
    add_places(places, roots, path);
    if (by_build_id)
        add_places(places, roots, by_build_id);
    /* Without a build ID, a similar name is too little to go on. */
    for (; build_id && *others; others++)
        g_ptr_array_add(places, g_strdup(*others));
    return open_fittest(pipeline, roots, places, path, build_id, judge_names);
}
