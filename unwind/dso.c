#include "unwind/dso.h"

#include <string.h>
#include <unistd.h>

#include "unwind/cfi/index.h"
#include "unwind/dso_private.h"
#include "unwind/quarantine.h"
#include "unwind/symbols/elf_file.h"

#define KEEP_SECONDS 60

struct dso *dso_new(int fd, const struct stat *status, const char *path, struct dso_origin origin)
{
    struct dso *dso = g_new0(struct dso, 1);
    dso->fd = fd;
    dso->status = *status;
    dso->path = g_strdup(path);
    dso->origin = origin;
    pthread_mutex_init(&dso->header_lock, NULL);
    pthread_mutex_init(&dso->lock, NULL);
    pthread_mutex_init(&dso->names_lock, NULL);
    return dso;
}

void dso_free(struct dso *dso)
{
    struct binary *binary = dso_unload(dso);
    if (binary)
        binary_free(binary);
    if (dso->origin.release)
        dso->origin.release(dso->origin.context);
    close(dso->fd);
    pthread_mutex_destroy(&dso->header_lock);
    pthread_mutex_destroy(&dso->lock);
    pthread_mutex_destroy(&dso->names_lock);
    g_bytes_unref(dso->image);
    g_free(dso->build_id);
    g_free(dso->path);
    g_free(dso);
}

struct binary *dso_unload(struct dso *dso)
{
    if (!pthread_mutex_trylock(&dso->names_lock)) {
        if (dso->names.state)
            dso->names.free(dso->names.state);
        dso->names = (struct dso_names){0};
        dso_unlock_names(dso);
    }
    if (pthread_mutex_trylock(&dso->lock))
        return NULL;
    struct binary *binary = atomic_exchange(&dso->binary, NULL);
    pthread_mutex_unlock(&dso->lock);
    return binary;
}

struct dso *dso_ref(struct dso *dso)
{
    dso->references++;
    return dso;
}

void dso_unref(struct dso *dso)
{
    if (!dso)
        return;
    /* The program may well be run again soon. */
    dso->keep_until = g_get_monotonic_time() + KEEP_SECONDS * G_TIME_SPAN_SECOND;
    dso->references--;
}

const char *dso_path(const struct dso *dso)
{
    return dso->path;
}

int dso_fd(const struct dso *dso)
{
    return dso->fd;
}

const struct dso_origin *dso_origin(const struct dso *dso)
{
    return &dso->origin;
}

enum dso_file_state dso_check_file(struct dso *dso)
{
    if (dso->image)
        return DSO_FILE_INTACT;
    /* Renaming, linking and unlinking move the change time too, and leave the contents alone. */
    struct stat now;
    if (fstat(dso->fd, &now) || now.st_size != dso->status.st_size ||
        now.st_mtim.tv_sec != dso->status.st_mtim.tv_sec ||
        now.st_mtim.tv_nsec != dso->status.st_mtim.tv_nsec)
        return DSO_FILE_REWRITTEN;
    return now.st_nlink ? DSO_FILE_INTACT : DSO_FILE_DELETED;
}

/* With extended numbering, a sparse file could have libelf allocate for billions of sections. */
static bool has_few_sections(int fd)
{
    union {
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } header;
    if (pread(fd, &header, sizeof(header), 0) != sizeof(header))
        return false;
    return header.wide.e_ident[EI_CLASS] == ELFCLASS64
               ? header.wide.e_shnum || !header.wide.e_shoff
               : header.narrow.e_shnum || !header.narrow.e_shoff;
}

Elf *dso_open_elf(struct dso *dso)
{
    if (dso_check_file(dso) == DSO_FILE_REWRITTEN || !has_few_sections(dso->fd))
        return NULL;
    Elf *elf = elf_begin(dso->fd, ELF_C_READ, NULL);
    if (elf_kind(elf) == ELF_K_ELF)
        return elf;
    elf_end(elf);
    return NULL;
}

static char *read_build_id(struct dso *dso)
{
    g_autoptr(ElfFile) file =
        dso_check_file(dso) == DSO_FILE_REWRITTEN ? NULL : elf_file_open(dso->fd);
    return file ? g_steal_pointer(&file->build_id) : NULL;
}

static void read_header(struct dso *dso)
{
    pthread_mutex_lock(&dso->header_lock);
    if (!dso->header_read) {
        /* A file that has been truncated is a library that cannot be read, not JIT code. */
        char magic[SELFMAG];
        dso->is_elf =
            pread(dso->fd, magic, SELFMAG, 0) != SELFMAG || !memcmp(magic, ELFMAG, SELFMAG);
        quarantine_enter(dso);
        dso->build_id = read_build_id(dso);
        quarantine_leave();
        dso->header_read = true;
    }
    pthread_mutex_unlock(&dso->header_lock);
}

bool dso_is_elf(struct dso *dso)
{
    read_header(dso);
    return dso->is_elf;
}

const char *dso_build_id(struct dso *dso)
{
    read_header(dso);
    return dso->build_id;
}

struct dso_names *dso_lock_names(struct dso *dso)
{
    pthread_mutex_lock(&dso->names_lock);
    return &dso->names;
}

void dso_unlock_names(struct dso *dso)
{
    dso->names_bytes = dso->names.bytes;
    pthread_mutex_unlock(&dso->names_lock);
}

struct binary *dso_lock_binary(struct dso *dso)
{
    pthread_mutex_lock(&dso->lock);
    dso->holder_may_block = true;
    quarantine_enter(dso);
    if (!dso->binary)
        dso->binary = binary_new(dso);
    dso->binary->effort = 0;
    return dso->binary;
}

void dso_unlock_binary(struct dso *dso)
{
    binary_count_bytes(dso->binary);
    quarantine_leave();
    dso->holder_may_block = false;
    pthread_mutex_unlock(&dso->lock);
}

void dso_load(struct dso *dso)
{
    struct binary *binary = dso_lock_binary(dso);
    if (binary->arch) {
        binary_part(binary, &eh_frame_part);
        binary_answer_wanted(binary);
    }
    dso_unlock_binary(dso);
}

bool binary_function_start(struct binary *binary, uint64_t address, uint64_t *start)
{
    struct extent function;
    if (cfi_function_at(binary, address, &function)) {
        *start = function.start;
        return true;
    }
    return binary->arch->function_start && binary->arch->function_start(binary, address, start);
}

bool dso_function_start(struct dso *dso, uint64_t address, uint64_t *start)
{
    struct binary *binary = dso_lock_binary(dso);
    bool found = binary->arch && binary_function_start(binary, address, start);
    dso_unlock_binary(dso);
    return found;
}
