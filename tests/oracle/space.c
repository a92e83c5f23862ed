#include "tests/oracle/space.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

#include "unwind/dso_private.h"

static void object_free(gpointer element)
{
    struct space_object *object = element;
    dso_unref(object->dso);
    g_free(object->path);
    g_free(object);
}

struct space *space_new(struct dso_cache *cache)
{
    struct space *space = g_new0(struct space, 1);
    space->cache = cache;
    space->mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
    space->objects = g_ptr_array_new_with_free_func(object_free);
    return space;
}

void space_free(struct space *space)
{
    g_array_unref(space->mappings);
    g_ptr_array_unref(space->objects);
    g_free(space);
}

static gint by_start(gconstpointer first, gconstpointer second)
{
    const struct mapping *a = first, *b = second;
    return (a->start > b->start) - (a->start < b->start);
}

static void publish(struct space *space)
{
    static _Atomic uint64_t versions;
    g_array_sort(space->mappings, by_start);
    space->view = (struct address_space){.mappings = (const struct mapping *)space->mappings->data,
                                         .count = space->mappings->len,
                                         .version = ++versions};
}

void space_clear(struct space *space)
{
    g_array_set_size(space->mappings, 0);
    publish(space);
}

static uint64_t load_bias(const struct mapping *mapping)
{
    Elf *elf = mapping->dso ? dso_open_elf(mapping->dso) : NULL;
    uint64_t bias = 0;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
            segment.p_offset < mapping->file_offset + (mapping->end - mapping->start) &&
            mapping->file_offset < segment.p_offset + segment.p_filesz)
            bias = mapping->start - mapping->file_offset + segment.p_offset - segment.p_vaddr;
    elf_end(elf);
    return bias;
}

void space_add(struct space *space, uint64_t start, uint64_t end, uint64_t file_offset,
               struct dso *dso)
{
    struct space_object *object = g_new(struct space_object, 1);
    struct mapping mapping = {.start = start,
                              .end = end,
                              .file_offset = file_offset,
                              .until_ns = UINT64_MAX,
                              .kind = dso ? MAPPING_FILE : MAPPING_JIT,
                              .dso = dso,
                              .owner = object,
                              .trust = &object->trust};
    *object = (struct space_object){
        .path = g_strdup(dso ? dso_path(dso) : "[jit]"), .bias = load_bias(&mapping), .dso = dso};
    g_ptr_array_add(space->objects, object);
    g_array_append_val(space->mappings, mapping);
    publish(space);
}

struct dso *space_open(struct space *space, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? NULL : dso_cache_add_file(space->cache, fd, path, (struct dso_origin){0});
}

static struct dso *copy_image(struct space *space, pid_t pid, uint64_t start, size_t size)
{
    g_autofree void *bytes = g_malloc(size);
    struct iovec local = {bytes, size}, remote = {(void *)(uintptr_t)start, size};
    if (process_vm_readv(pid, &local, 1, &remote, 1, 0) != (ssize_t)size)
        return NULL;
    return dso_cache_add_image(space->cache, "[vdso]", bytes, size);
}

void space_read_process(struct space *space, pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", pid), *text = NULL;
    space_clear(space);
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        uint64_t start, end, offset;
        char mode[5];
        int name;
        if (sscanf(*line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %n", &start, &end, mode,
                   &offset, &name) != 4 ||
            mode[2] != 'x')
            continue;
        space_add(space, start, end, offset,
                  strcmp(*line + name, "[vdso]") ? space_open(space, *line + name)
                                                 : copy_image(space, pid, start, end - start));
    }
}

void space_walk(struct unwinder *unwinder, const struct unwind_input *input,
                struct unwind_result *result)
{
    for (;;) {
        unwinder_enter(unwinder);
        unwinder_walk(unwinder, input, result);
        unwinder_leave(unwinder);
        if (!result->needs_load)
            return;
        dso_load(result->needs_load);
    }
}
