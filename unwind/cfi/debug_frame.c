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

/* Takes `elf`. */
static uint8_t *read_section(Elf *elf, size_t *size)
{
    size_t names;
    uint8_t *contents = NULL;
    for (Elf_Scn *section = NULL;
         !contents && !elf_getshdrstrndx(elf, &names) && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        bool gnu_style = !g_strcmp0(name, ".zdebug_frame");
        if ((!gnu_style && g_strcmp0(name, ".debug_frame") != 0) || header.sh_type == SHT_NOBITS)
            continue;
        if (header.sh_size > MAX_SECTION_BYTES || !decompress(section, &header, gnu_style))
            break;
        Elf_Data *data = elf_getdata(section, NULL);
        if (!data)
            break;
        contents = g_memdup2(data->d_buf, data->d_size);
        *size = data->d_size;
    }
    elf_end(elf);
    return contents;
}

uint8_t *debug_frame_read(struct dso *dso, size_t *size)
{
    uint8_t *contents = read_section(dso_open_elf(dso), size);
    int fd = contents ? -1 : debug_file_open(dso);
    if (fd >= 0) {
        contents = read_section(elf_begin(fd, ELF_C_READ, NULL), size);
        close(fd);
    }
    return contents;
}
