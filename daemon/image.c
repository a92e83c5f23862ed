#include "daemon/image.h"

#include "unwind/bisect.h"

#include <string.h>

/* What a thread and its process were called until a rename. */
struct former_name {
    uint64_t until_ns;
    char name[COMM_SIZE];
    struct identity *identity;
};

struct thread {
    char name[COMM_SIZE];
    uint64_t ended_ns;
    GArray *former_names; /* oldest first; NULL until the first rename */
};

static void release_former_name(void *former)
{
    identity_unref(((struct former_name *)former)->identity);
}

static void thread_free(void *thread)
{
    g_clear_pointer(&((struct thread *)thread)->former_names, g_array_unref);
    g_free(thread);
}

static void release_mapping(void *mapping)
{
    code_unref((struct code *)((struct mapping *)mapping)->owner);
}

static void publish(struct image *image, uint64_t changed_ns)
{
    static _Atomic uint64_t last_version;
    image->space = (struct address_space){
        .mappings = (const struct mapping *)image->mappings->data,
        .count = image->mappings->len,
        .version = ++last_version,
        .changed_ns = MAX(changed_ns, image->space.changed_ns),
    };
}

struct image *image_new(struct identity *identity, uint64_t from_ns)
{
    struct image *image = g_new0(struct image, 1);
    image->from_ns = from_ns;
    image->identity = identity;
    image->mappings = g_array_new(false, false, sizeof(struct mapping));
    g_array_set_clear_func(image->mappings, release_mapping);
    image->threads = g_hash_table_new_full(NULL, NULL, NULL, thread_free);
    publish(image, from_ns);
    return image;
}

void image_free(struct image *image)
{
    while (image) {
        struct image *previous = image->previous;
        image->identity->running = false;
        identity_unref(image->identity);
        g_array_unref(image->mappings);
        g_hash_table_unref(image->threads);
        code_unref(image->jit);
        view_unref(image->view);
        g_free(image);
        image = previous;
    }
}

static struct mapping *mapping_at(const struct image *image, unsigned index)
{
    return &g_array_index(image->mappings, struct mapping, index);
}

/* The index of the first mapping that starts above `address`. */
static unsigned index_above(const struct image *image, uint64_t address)
{
    return COUNT_LEADING(i, image->mappings->len, mapping_at(image, i)->start <= address);
}

/* No mapping before this index both holds now and reaches `address`. */
static unsigned first_in_reach(const struct image *image, uint64_t address)
{
    unsigned index = index_above(image, address);
    while (index > 0 && mapping_at(image, --index)->until_ns != FOREVER)
        continue;
    return index;
}

/* Adds the part of `whole` between `start` and `end`, if there is one. */
static void insert_part(struct image *image, const struct mapping *whole, uint64_t start,
                        uint64_t end, uint64_t from_ns)
{
    if (start >= end)
        return;
    struct mapping part = *whole;
    part.start = start;
    part.end = end;
    part.file_offset += start - whole->start;
    part.from_ns = from_ns;
    part.until_ns = FOREVER;
    code_ref((struct code *)part.owner);
    g_array_insert_val(image->mappings, index_above(image, start), part);
}

/* A JIT compiler's mprotect calls report the same memory over and over. */
static bool already_says(const struct mapping *held, const struct mapping *added)
{
    return held->owner == added->owner && held->start <= added->start && held->end >= added->end &&
           (held->kind == MAPPING_JIT ||
            held->start - held->file_offset == added->start - added->file_offset);
}

/* 32-bit Arm's page of signal trampolines has a name, but no file to unwind it by. */
static enum mapping_kind mapping_kind_of(const struct code *code)
{
    return g_strcmp0(code->path, "[sigpage]") == 0 ? MAPPING_JIT : code->kind;
}

void image_map(struct image *image, const struct memory_map *map, struct code *code,
               uint64_t time_ns)
{
    if (!code && !image->jit)
        image->jit = code_new_jit(jit_source_new(image->identity->pid, NULL, image->from_ns));
    if (!code)
        code = image->jit;
    struct mapping added = {.start = map->start,
                            .end = map->end,
                            .file_offset = map->file_offset,
                            .kind = mapping_kind_of(code),
                            .dso = code->dso,
                            .owner = code,
                            .trust = &code->trust};

    for (unsigned i = first_in_reach(image, added.start);
         i < image->mappings->len && mapping_at(image, i)->start < added.end; i++) {
        struct mapping held = *mapping_at(image, i);
        if (held.until_ns != FOREVER || held.end <= added.start)
            continue;
        if (already_says(&held, &added))
            return;
        mapping_at(image, i)->until_ns = time_ns;
        insert_part(image, &held, held.start, added.start, time_ns);
        insert_part(image, &held, added.end, held.end, time_ns);
    }
    insert_part(image, &added, added.start, added.end, time_ns);
    publish(image, time_ns);
}

void image_copy_mappings(struct image *image, const struct image *parent, uint64_t time_ns)
{
    /* From here on, each process puts its own code in what was the same memory. */
    if (parent->jit)
        image->jit = code_new_jit(jit_source_new(image->identity->pid, parent->jit->jit, time_ns));
    for (unsigned i = 0; i < parent->mappings->len; i++) {
        struct mapping mapping = *mapping_at(parent, i);
        if (mapping.owner == parent->jit) {
            mapping.owner = image->jit;
            mapping.trust = &image->jit->trust;
        }
        if (mapping.until_ns == FOREVER)
            insert_part(image, &mapping, mapping.start, mapping.end, time_ns);
    }
    publish(image, time_ns);
}

static struct thread *find_thread(const struct image *image, uint32_t tid)
{
    return g_hash_table_lookup(image->threads, GUINT_TO_POINTER(tid));
}

void image_name_thread(struct image *image, uint32_t tid, const char *name)
{
    const struct thread *before = find_thread(image, tid);
    if (!before || before->ended_ns != FOREVER)
        image->running_threads++;

    struct thread *thread = g_new0(struct thread, 1);
    g_strlcpy(thread->name, name, sizeof thread->name);
    thread->ended_ns = FOREVER;
    g_hash_table_insert(image->threads, GUINT_TO_POINTER(tid), thread);
}

void image_rename_thread(struct image *image, uint32_t tid, const char *name, uint64_t time_ns)
{
    struct thread *thread = find_thread(image, tid);
    if (!thread || thread->ended_ns != FOREVER) {
        image_name_thread(image, tid, name);
        return;
    }
    if (!thread->former_names) {
        thread->former_names = g_array_new(false, false, sizeof(struct former_name));
        g_array_set_clear_func(thread->former_names, release_former_name);
    }
    struct former_name former = {.until_ns = time_ns, .identity = identity_ref(image->identity)};
    memcpy(former.name, thread->name, sizeof former.name);
    g_array_append_val(thread->former_names, former);
    memset(thread->name, 0, sizeof thread->name);
    g_strlcpy(thread->name, name, sizeof thread->name);
    image->renamed_ns = time_ns;
}

/* How many of its former names had ended by then. */
static unsigned names_ended_by(const struct thread *thread, uint64_t time_ns)
{
    const struct former_name *names = (const void *)thread->former_names->data;
    return COUNT_LEADING(i, thread->former_names->len, names[i].until_ns <= time_ns);
}

/* Returns NULL if the present name held at that time. */
static const struct former_name *former_name_at(const struct thread *thread, uint64_t time_ns)
{
    if (!thread || !thread->former_names)
        return NULL;
    unsigned index = names_ended_by(thread, time_ns);
    return index < thread->former_names->len
               ? &g_array_index(thread->former_names, struct former_name, index)
               : NULL;
}

static void end_thread(struct image *image, struct thread *thread, uint64_t time_ns)
{
    if (!thread || thread->ended_ns != FOREVER)
        return;
    thread->ended_ns = time_ns;
    if (--image->running_threads == 0)
        image->identity->running = false;
}

void image_end_thread(struct image *image, uint32_t tid, uint64_t time_ns)
{
    end_thread(image, find_thread(image, tid), time_ns);
}

void image_end(struct image *image, uint64_t time_ns)
{
    GHashTableIter threads;
    g_hash_table_iter_init(&threads, image->threads);
    for (void *thread; g_hash_table_iter_next(&threads, NULL, &thread);)
        end_thread(image, thread, time_ns);
}

const char *image_thread_name(const struct image *image, uint32_t tid, uint64_t time_ns)
{
    const struct thread *thread = find_thread(image, tid);
    const struct former_name *former = former_name_at(thread, time_ns);
    return former ? former->name : thread ? thread->name : image->identity->comm;
}

struct identity *image_identity(const struct image *image, uint64_t time_ns)
{
    if (time_ns >= image->renamed_ns)
        return image->identity;
    const struct former_name *former =
        former_name_at(find_thread(image, image->identity->pid), time_ns);
    return former ? former->identity : image->identity;
}

/* Returns true if nothing is left of it. */
static gboolean sweep_thread(void *tid G_GNUC_UNUSED, void *value, void *context)
{
    struct thread *thread = value;
    uint64_t time_ns = *(uint64_t *)context;
    unsigned ended = thread->former_names ? names_ended_by(thread, time_ns) : 0;
    if (ended > 0)
        g_array_remove_range(thread->former_names, 0, ended);
    return thread->ended_ns < time_ns;
}

bool image_sweep(struct image *image, uint64_t time_ns)
{
    for (unsigned i = image->mappings->len; i-- > 0;)
        if (mapping_at(image, i)->until_ns < time_ns)
            g_array_remove_index(image->mappings, i);
    if (image->mappings->len != image->space.count)
        publish(image, 0);

    g_hash_table_foreach_remove(image->threads, sweep_thread, &time_ns);
    return g_hash_table_size(image->threads) > 0;
}

struct view *image_view(struct image *image)
{
    struct view *own = image->own_view ? NULL : view_acquire(image->identity->pid);
    image->own_view = true;
    if (own) {
        view_unref(image->view);
        image->view = own;
    }
    return image->view;
}
