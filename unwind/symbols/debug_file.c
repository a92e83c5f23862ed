#include "unwind/symbols/debug_file.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "unwind/dso_file.h"

#define MAX_CHECKSUMMED_SIZE (UINT64_C(4) << 30)

/* What a debug file must have to be the right one. */
struct wanted {
    const char *build_id; /* or NULL */
    bool has_crc;
    uint32_t crc;
};

bool debug_file_has_dwarf(const struct elf_file *file)
{
    return elf_file_section(file, ".debug_info") || elf_file_section(file, ".zdebug_info");
}

static bool has_crc(const struct elf_file *file, uint32_t expected)
{
    uint8_t bytes[65536];
    uLong crc = 0;
    ssize_t got;

    if (file->size > MAX_CHECKSUMMED_SIZE)
        return false;
    for (uint64_t offset = 0; offset < file->size; offset += got) {
        got = pread(file->fd, bytes, sizeof bytes, (off_t)offset);
        if (got <= 0)
            return false;
        crc = crc32(crc, bytes, got);
    }
    return crc == expected;
}

static bool is_wanted(int fd, const struct wanted *wanted)
{
    g_autoptr(ElfFile) file = elf_file_open(fd);

    /* A stripped copy has the right build ID too. */
    if (!elf_file_section_of_type(file, SHT_SYMTAB) && !debug_file_has_dwarf(file) &&
        !elf_file_section(file, ".debug_frame") && !elf_file_section(file, ".debug_str"))
        return false;
    if (wanted->build_id && file->build_id)
        return g_str_equal(wanted->build_id, file->build_id);
    return wanted->has_crc && has_crc(file, wanted->crc);
}

bool debug_file_has_id(int fd, const char *build_id)
{
    return is_wanted(fd, &(struct wanted){.build_id = build_id});
}

/*
 * A DSO's names are shared by all who run it. Without this, a user who is the first to run a system
 * program could forge them for everyone, from a mount namespace of their own. Nor does a program
 * get names from someone else's private file, whoever the origin opens files as.
 */
static bool has_trusted_owner(struct dso *dso, int fd)
{
    struct stat binary, debug;

    if (fstat(dso_fd(dso), &binary) < 0 || fstat(fd, &debug) < 0)
        return false;
    if (debug.st_uid == binary.st_uid)
        return true;
    return debug.st_uid == 0 ? debug.st_mode & S_IROTH : debug.st_uid == geteuid();
}

static int open_wanted(struct dso *dso, const char *path, const struct wanted *wanted)
{
    const struct dso_origin *origin = dso_origin(dso);
    int fd = origin->open ? origin->open(origin->context, path) : -ENOENT;

    if (fd < 0)
        return -ENOENT;
    if (has_trusted_owner(dso, fd) && is_wanted(fd, wanted))
        return fd;
    close(fd);
    return -ENOENT;
}

char *debug_file_path(const char *build_id)
{
    if (!build_id || strlen(build_id) <= 2)
        return NULL;
    return g_strdup_printf(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", build_id, build_id + 2);
}

static int open_by_build_id(struct dso *dso, const char *build_id)
{
    g_autofree char *path = debug_file_path(build_id);

    return path ? open_wanted(dso, path, &(struct wanted){.build_id = build_id}) : -ENOENT;
}

/* The directories are the ones that GDB documents, and the top of the debug directory. */
static int open_by_link(struct dso *dso, const char *link, const struct wanted *wanted)
{
    g_autofree char *directory = g_path_get_dirname(dso_path(dso));
    /* The kernel reports /usr/lib for a package that believes itself to be in /lib. */
    const char *unmerged = g_str_has_prefix(directory, "/usr/") ? directory + 4 : "";
    const char *const places[][2] = {
        {directory, ""},
        {directory, ".debug"},
        {DEBUG_DIRECTORY, directory},
        {DEBUG_DIRECTORY, unmerged},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_build_filename(places[i][0], places[i][1], link, NULL);
        int fd = g_str_equal(path, dso_path(dso)) ? -ENOENT : open_wanted(dso, path, wanted);
        if (fd >= 0)
            return fd;
    }
    return -ENOENT;
}

int debug_file_open(struct dso *dso)
{
    struct wanted wanted = {.build_id = dso_build_id(dso), .has_crc = true};
    int fd = open_by_build_id(dso, wanted.build_id);
    if (fd >= 0)
        return fd;

    /* The section holds a file name, padding to four bytes, and the file's CRC. */
    g_autoptr(ElfFile) file = elf_file_open(dso_fd(dso));
    const GElf_Shdr *section = elf_file_section(file, ".gnu_debuglink");
    char link[ELF_STRING_MAX];
    if (!elf_file_read_string(file, section, 0, link) ||
        elf_file_read(file, section, (strlen(link) + 4) & ~3U, &wanted.crc, 4) != 4)
        return -ENOENT;
    return open_by_link(dso, link, &wanted);
}

/* The section holds a path and then a build ID. */
static char *read_supplement_link(const struct elf_file *file, char path[ELF_STRING_MAX])
{
    const GElf_Shdr *section = elf_file_section(file, ".gnu_debugaltlink");
    uint8_t id[ELF_BUILD_ID_MAX];

    if (!elf_file_read_string(file, section, 0, path))
        return NULL;
    return elf_build_id_text(id, elf_file_read(file, section, strlen(path) + 1, id, sizeof id));
}

char *debug_file_supplement_id(const struct elf_file *file)
{
    char path[ELF_STRING_MAX];

    return read_supplement_link(file, path);
}

int debug_file_open_supplement(struct dso *dso, const struct elf_file *file)
{
    char path[ELF_STRING_MAX];
    g_autofree char *build_id = read_supplement_link(file, path);
    if (!build_id)
        return -ENOENT;

    struct wanted wanted = {.build_id = build_id};
    int fd = path[0] == '/' ? open_wanted(dso, path, &wanted) : open_by_link(dso, path, &wanted);
    return fd >= 0 ? fd : open_by_build_id(dso, build_id);
}
