#include "daemon/snapshot.h"

#include <string.h>

#include "collectors/privileged.h"

struct snapshot {
    struct catalog *catalog;
    struct image *image;
};

static char *read_comm(uint32_t pid, uint32_t tid)
{
    char *text = procfs_read_text(privileged_open_proc(pid, tid, PROC_COMM));
    if (text && g_str_has_suffix(text, "\n"))
        text[strlen(text) - 1] = '\0';
    return text;
}

static void add_mapping(const struct memory_map *map, void *context)
{
    struct snapshot *snapshot = context;
    struct code *code = catalog_find(snapshot->catalog, snapshot->image, map);
    image_map(snapshot->image, map, code, snapshot->image->from_ns);
    code_unref(code);
    catalog_follow_jit(snapshot->catalog, snapshot->image, map);
}

struct image *snapshot_take(struct catalog *catalog, uint32_t pid, const struct image *before,
                            uint64_t from_ns)
{
    g_autofree char *comm = read_comm(pid, pid);
    struct image *image = image_new(identity_new(pid, comm ? comm : UNKNOWN_COMM, NULL), from_ns);
    image->jit = before ? code_ref(before->jit) : NULL;
    image->identity->running = comm != NULL;
    identity_refresh(image->identity);
    image_name_thread(image, pid, image->identity->comm);

    struct snapshot snapshot = {catalog, image};
    procfs_read_maps(privileged_open_proc(pid, pid, PROC_MAPS), add_mapping, &snapshot);

    g_autoptr(GArray) threads = g_array_new(false, false, sizeof(uint32_t));
    procfs_list_ids(procfs_open(pid, pid, PROC_THREADS), threads);
    for (unsigned i = 0; i < threads->len; i++) {
        uint32_t tid = g_array_index(threads, uint32_t, i);
        g_autofree char *name = tid == pid ? NULL : read_comm(pid, tid);
        if (!name)
            continue;
        image_name_thread(image, tid, name);
        /* A main thread that has exited shows no mappings. */
        if (image->space.count == 0)
            procfs_read_maps(privileged_open_proc(pid, tid, PROC_MAPS), add_mapping, &snapshot);
    }
    return image;
}
