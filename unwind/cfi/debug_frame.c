#include "unwind/cfi/debug_frame.h"

#include <gelf.h>
#include <glib.h>
#include <string.h>
#include <unistd.h>

#include "unwind/dso_file.h"
#include "unwind/symbols/debug_file.h"

#define MAX_SECTION_BYTES (32 << 20)

/* The old form of compression is "ZLIB" and a big-endian size, under another name. */
static uint64_t gnu_inflated_size(Elf_Scn *section)
{
    Elf_Data *data = elf_rawdata(section, NULL);
    uint64_t size = UINT64_MAX;
    if (data && data->d_size >= 4 + sizeof(size))
        memcpy(&size, (const char *)data->d_buf + 4, sizeof(size));
    return GUINT64_FROM_BE(size);
}

static bool decompress(Elf_Scn *section, const GElf_Shdr *header, bool gnu_style)
{
    GElf_Chdr compression;
    if (gnu_style)
        return gnu_inflated_size(section) <= MAX_SECTION_BYTES &&
               elf_compress_gnu(section, 0, 0) > 0;
    if (!(header->sh_flags & SHF_COMPRESSED))
        return true;
    return gelf_getchdr(section, &compression) && compression.ch_size <= MAX_SECTION_BYTES &&
           elf_compress(section, 0, 0) > 0;
}

static uint8_t *read_section(int fd, size_t *size)
{
    g_autoptr(ElfFile) file = elf_file_open(fd);
    const GElf_Shdr *plain = elf_file_section(file, ".debug_frame");
    const GElf_Shdr *header = plain ? plain : elf_file_section(file, ".zdebug_frame");
    if (!header || header->sh_size > MAX_SECTION_BYTES)
        return NULL;

    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    Elf_Scn *section = elf_getscn(elf, header - file->sections);
    Elf_Data *data = decompress(section, header, !plain) ? elf_getdata(section, NULL) : NULL;
    uint8_t *contents = data ? g_memdup2(data->d_buf, data->d_size) : NULL;
    *size = contents ? data->d_size : 0;
    elf_end(elf);
    return contents;
}

uint8_t *debug_frame_read(struct dso *dso, size_t *size)
{
    uint8_t *contents = read_section(dso_fd(dso), size);
    int fd = contents ? -1 : debug_file_open(dso);
    if (fd >= 0) {
        contents = read_section(fd, size);
        close(fd);
    }
    return contents;
}
