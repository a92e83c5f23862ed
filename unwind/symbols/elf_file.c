#include "unwind/symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_SECTION_NAMES_SIZE (1 << 20)
#define MAX_NOTES_SIZE (1 << 20)

/* With extended numbering the file could have libelf allocate for billions of sections. */
static bool has_plain_section_count(int fd)
{
    union {
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } header;

    if (pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.wide.e_ident[EI_DATA] != ELFDATA2LSB)
        return false;
    return (header.wide.e_ident[EI_CLASS] == ELFCLASS64 ? header.wide.e_shnum
                                                        : header.narrow.e_shnum) != 0;
}

static bool read_sections(struct elf_file *file, Elf *elf)
{
    GElf_Ehdr header;

    if (!gelf_getehdr(elf, &header) || header.e_shstrndx >= header.e_shnum)
        return false;
    file->is_64 = header.e_ident[EI_CLASS] == ELFCLASS64;
    file->machine = header.e_machine;
    file->section_count = header.e_shnum;
    file->sections = g_new0(GElf_Shdr, file->section_count);
    for (size_t i = 0; i < file->section_count; i++) {
        if (!gelf_getshdr(elf_getscn(elf, i), &file->sections[i]))
            return false;
    }

    const GElf_Shdr *names = &file->sections[header.e_shstrndx];
    size_t size = MIN(names->sh_size, MAX_SECTION_NAMES_SIZE);
    file->section_names = g_malloc0(size + 1);
    file->section_names_size = elf_file_read(file, names, 0, file->section_names, size);
    return true;
}

char *elf_build_id_text(const uint8_t *bytes, size_t size)
{
    if (size == 0 || size > ELF_BUILD_ID_MAX)
        return NULL;
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < size; i++)
        g_string_append_printf(text, "%02x", bytes[i]);
    return g_string_free(text, false);
}

static char *read_build_id(const struct elf_file *file, Elf *elf)
{
    uint64_t notes_size = 0;
    for (size_t i = 0; i < file->section_count; i++) {
        if (file->sections[i].sh_type == SHT_NOTE)
            notes_size += MIN(file->sections[i].sh_size, MAX_NOTES_SIZE);
    }
    if (notes_size == 0 || notes_size >= MAX_NOTES_SIZE)
        return NULL;

    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    return size > 0 ? elf_build_id_text(bytes, size) : NULL;
}

struct elf_file *elf_file_open(int fd)
{
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 || !has_plain_section_count(fd))
        return NULL;

    g_autoptr(ElfFile) file = g_new0(struct elf_file, 1);
    file->fd = fd;
    file->size = status.st_size;

    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    bool usable = elf && read_sections(file, elf);
    if (usable)
        file->build_id = read_build_id(file, elf);
    elf_end(elf);
    return usable ? g_steal_pointer(&file) : NULL;
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    g_free(file->sections);
    g_free(file->section_names);
    g_free(file->build_id);
    g_free(file);
}

const char *elf_file_section_name(const struct elf_file *file, const GElf_Shdr *section)
{
    return file->section_names + MIN(section->sh_name, file->section_names_size);
}

bool elf_file_holds(const struct elf_file *file, const GElf_Shdr *section)
{
    return section->sh_type != SHT_NOBITS && section->sh_size > 0 &&
           section->sh_offset <= file->size && section->sh_size <= file->size - section->sh_offset;
}

const GElf_Shdr *elf_file_section(const struct elf_file *file, const char *name)
{
    for (size_t i = 1; file && i < file->section_count; i++) {
        const GElf_Shdr *section = &file->sections[i];
        if (g_str_equal(elf_file_section_name(file, section), name) &&
            elf_file_holds(file, section))
            return section;
    }
    return NULL;
}

const GElf_Shdr *elf_file_section_of_type(const struct elf_file *file, uint32_t type)
{
    for (size_t i = 1; file && i < file->section_count; i++) {
        if (file->sections[i].sh_type == type && elf_file_holds(file, &file->sections[i]))
            return &file->sections[i];
    }
    return NULL;
}

const GElf_Shdr *elf_file_linked_section(const struct elf_file *file, const GElf_Shdr *section)
{
    if (!section || section->sh_link >= file->section_count)
        return NULL;
    const GElf_Shdr *linked = &file->sections[section->sh_link];
    return elf_file_holds(file, linked) ? linked : NULL;
}

size_t elf_file_read(const struct elf_file *file, const GElf_Shdr *section, uint64_t offset,
                     void *bytes, size_t size)
{
    if (!section || !elf_file_holds(file, section) || offset >= section->sh_size)
        return 0;
    ssize_t got = pread(file->fd, bytes, MIN(size, section->sh_size - offset),
                        (off_t)(section->sh_offset + offset));
    return MAX(got, 0);
}

char *elf_file_read_string(const struct elf_file *file, const GElf_Shdr *section, uint64_t offset,
                           char buffer[ELF_STRING_MAX])
{
    enum {
        USUAL_SIZE = 512
    };

    size_t got = elf_file_read(file, section, offset, buffer, USUAL_SIZE);
    if (got == USUAL_SIZE && !memchr(buffer, '\0', got))
        got = elf_file_read(file, section, offset, buffer, ELF_STRING_MAX - 1);
    buffer[got] = '\0';
    return buffer[0] ? buffer : NULL;
}

size_t elf_file_read_symbols(const struct elf_file *file, const GElf_Shdr *table, uint64_t first,
                             GElf_Sym *symbols, size_t count)
{
    size_t size = file->is_64 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);

    count = MIN(count, ELF_SYMBOL_BATCH);
    if (file->is_64)
        return elf_file_read(file, table, first * size, symbols, count * size) / size;

    Elf32_Sym narrow[ELF_SYMBOL_BATCH];
    count = elf_file_read(file, table, first * size, narrow, count * size) / size;
    for (size_t i = 0; i < count; i++) {
        symbols[i] = (GElf_Sym){
            .st_name = narrow[i].st_name,
            .st_info = narrow[i].st_info,
            .st_other = narrow[i].st_other,
            .st_shndx = narrow[i].st_shndx,
            .st_value = narrow[i].st_value,
            .st_size = narrow[i].st_size,
        };
    }
    return count;
}
