#include "unwind/symbols/reader/dwarf_image.h"

#include <string.h>
#include <sys/mman.h>

#include "unwind/symbols/elf_file.h"
#include "unwind/symbols/reader/lazy_section.h"

#define ELFCOMPRESS_ZSTD_TYPE 2
#define MAX_SECTION_SIZE (UINT64_C(64) << 30)
#define NAME_SIZE 24

static const char section_names[][NAME_SIZE] = {
    "",
    ".shstrtab",
    ".debug_info",
    ".debug_abbrev",
    ".debug_aranges",
    ".debug_addr",
    ".debug_line",
    ".debug_line_str",
    ".debug_ranges",
    ".debug_rnglists",
    ".debug_str",
    ".debug_str_offsets",
};
#define NAMES_INDEX 1
#define FIRST_DEBUG_INDEX 2
#define SECTION_COUNT G_N_ELEMENTS(section_names)

struct image_headers {
    Elf64_Ehdr file;
    Elf64_Shdr sections[SECTION_COUNT];
    char names[sizeof section_names];
};

static void take_header(struct stored_section *stored, size_t header_size, uint64_t size,
                        enum compression compression)
{
    stored->offset += header_size;
    stored->stored_size -= header_size;
    stored->size = size;
    stored->compression = compression;
}

/* `size` is 0 in the result if the file has no such section, or none that can be read. */
static struct stored_section locate(const struct elf_file *file, const char *name)
{
    g_autofree char *old_name = g_strconcat(".z", name + 1, NULL);
    const GElf_Shdr *old = elf_file_section(file, old_name);
    const GElf_Shdr *section = old ? old : elf_file_section(file, name);
    union {
        Elf32_Chdr narrow;
        Elf64_Chdr wide;
        struct __attribute__((packed)) {
            char magic[4];
            uint64_t big_endian_size;
        } old;
    } header;

    if (!section)
        return (struct stored_section){0};
    struct stored_section stored = {
        .fd = file->fd,
        .offset = section->sh_offset,
        .stored_size = section->sh_size,
        .size = section->sh_size,
    };
    if (!old && !(section->sh_flags & SHF_COMPRESSED))
        return stored;

    size_t header_size = file->is_64 && !old ? sizeof header.wide : sizeof header.narrow;
    if (elf_file_read(file, section, 0, &header, header_size) != header_size)
        return (struct stored_section){0};
    if (old)
        take_header(&stored, header_size, GUINT64_FROM_BE(header.old.big_endian_size),
                    COMPRESSION_ZLIB);
    else
        take_header(&stored, header_size, file->is_64 ? header.wide.ch_size : header.narrow.ch_size,
                    header.narrow.ch_type == ELFCOMPRESS_ZSTD_TYPE ? COMPRESSION_ZSTD
                                                                   : COMPRESSION_ZLIB);
    return stored.size <= MAX_SECTION_SIZE ? stored : (struct stored_section){0};
}

/* A mapped section keeps its offset within a block, which the second block allows for. */
static uint64_t room_for(const struct stored_section *stored)
{
    return (stored->size / LAZY_BLOCK_SIZE + 2) * LAZY_BLOCK_SIZE;
}

static Elf64_Shdr place(const struct stored_section *stored, uint8_t *image, uint64_t offset)
{
    size_t lead = stored->compression ? 0 : stored->offset % LAZY_BLOCK_SIZE;

    if (stored->size == 0)
        return (Elf64_Shdr){0};
    if (stored->compression)
        lazy_section_add(stored, image + offset);
    else if (mmap(image + offset, lead + stored->size, PROT_READ, MAP_PRIVATE | MAP_FIXED,
                  stored->fd, (off_t)(stored->offset - lead)) == MAP_FAILED)
        return (Elf64_Shdr){0};
    return (Elf64_Shdr){
        .sh_type = SHT_PROGBITS, .sh_offset = offset + lead, .sh_size = stored->size};
}

static void write_headers(struct image_headers *headers, uint16_t machine)
{
    headers->file = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = machine,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shoff = offsetof(struct image_headers, sections),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = SECTION_COUNT,
        .e_shstrndx = NAMES_INDEX,
    };
    headers->sections[NAMES_INDEX] = (Elf64_Shdr){
        .sh_type = SHT_STRTAB,
        .sh_offset = offsetof(struct image_headers, names),
        .sh_size = sizeof section_names,
    };
    memcpy(headers->names, section_names, sizeof section_names);
    for (size_t i = 0; i < SECTION_COUNT; i++)
        headers->sections[i].sh_name = headers->sections[i].sh_type ? i * NAME_SIZE : 0;
}

Dwarf *dwarf_image_open(int fd)
{
    g_autoptr(ElfFile) file = elf_file_open(fd);
    struct stored_section stored[SECTION_COUNT];
    uint64_t size = LAZY_BLOCK_SIZE;

    for (size_t i = FIRST_DEBUG_INDEX; i < SECTION_COUNT; i++) {
        stored[i] = locate(file, section_names[i]);
        size += room_for(&stored[i]);
    }
    if (!file || size != (size_t)size)
        return NULL;
    uint8_t *image =
        mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (image == MAP_FAILED || mprotect(image, LAZY_BLOCK_SIZE, PROT_READ | PROT_WRITE) < 0)
        return NULL;

    struct image_headers *headers = (void *)image;
    uint64_t offset = LAZY_BLOCK_SIZE;
    for (size_t i = FIRST_DEBUG_INDEX; i < SECTION_COUNT; i++) {
        headers->sections[i] = place(&stored[i], image, offset);
        offset += room_for(&stored[i]);
    }
    write_headers(headers, file->machine);
    return dwarf_begin_elf(elf_memory((char *)image, size), DWARF_C_READ, NULL);
}

const uint8_t *dwarf_image_section(Dwarf *dwarf, const char *name, size_t *size)
{
    for (size_t i = FIRST_DEBUG_INDEX; i < SECTION_COUNT; i++) {
        if (!g_str_equal(section_names[i], name))
            continue;
        const Elf_Data *data = elf_getdata(elf_getscn(dwarf_getelf(dwarf), i), NULL);
        *size = data ? data->d_size : 0;
        return data ? data->d_buf : NULL;
    }
    *size = 0;
    return NULL;
}
