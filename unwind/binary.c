#include "unwind/binary.h"

#include <string.h>

#include "unwind/dso_private.h"
#include "unwind/file_reader.h"
#include "unwind/symbols/elf_file.h"

#define MAX_SEGMENTS 256
#define MAX_SECTIONS 256
#define MAX_SECTION_NAME 32
#define MAX_EFFORT 500000

/* Empty unless the segment is executable. */
static struct mapped_segment as_mapped_code(const GElf_Phdr *segment)
{
    bool is_code = segment->p_type == PT_LOAD && segment->p_flags & PF_X;
    return (struct mapped_segment){{segment->p_offset, is_code ? segment->p_filesz : 0},
                                   segment->p_vaddr};
}

static void read_segments(struct binary *binary, Elf *elf)
{
    size_t count;
    if (elf_getphdrnum(elf, &count) || count > MAX_SEGMENTS)
        return;
    binary->segments = g_new(GElf_Phdr, count);
    binary->other_bytes += count * sizeof(GElf_Phdr);
    for (size_t i = 0; i < count; i++)
        if (gelf_getphdr(elf, i, &binary->segments[binary->segment_count]))
            binary->segment_count++;
    for (size_t i = 0; i < binary->segment_count && !binary->first_code.in_file.size; i++)
        binary->first_code = as_mapped_code(&binary->segments[i]);
}

static void read_sections(struct binary *binary)
{
    g_autoptr(ElfFile) file = elf_file_open(binary->dso->fd);
    for (size_t i = 0; file && i < MIN(file->section_count, MAX_SECTIONS); i++) {
        const GElf_Shdr *section = &file->sections[i];
        const char *name = elf_file_section_name(file, section);
        if (!(section->sh_flags & SHF_ALLOC) || strlen(name) > MAX_SECTION_NAME)
            continue;
        struct extent extent = {section->sh_addr, section->sh_size};
        g_hash_table_insert(binary->sections, g_strdup(name), g_memdup2(&extent, sizeof(extent)));
        binary->other_bytes += sizeof(extent) + MAX_SECTION_NAME;
    }
}

struct binary *binary_new(struct dso *dso)
{
    struct binary *binary = g_new0(struct binary, 1);
    rule_table_init(&binary->rules);
    binary->dso = dso;
    binary->is_elf = dso_is_elf(dso);
    binary->sections = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    binary->reader = file_reader_new(dso->fd, dso->status.st_size);
    binary->wanted = g_array_new(FALSE, FALSE, sizeof(uint64_t));

    Elf *elf = dso_open_elf(dso);
    GElf_Ehdr header;
    if (elf && gelf_getehdr(elf, &header) && header.e_ident[EI_DATA] == ELFDATA2LSB) {
        unsigned word_size = header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
        binary->arch = architecture_by_machine(header.e_machine, word_size);
        binary->entry = header.e_entry;
        read_segments(binary, elf);
        read_sections(binary);
    }
    elf_end(elf);
    return binary;
}

void binary_free(struct binary *binary)
{
    for (size_t i = 0; i < BINARY_MAX_PARTS; i++)
        if (binary->parts[i].state)
            binary->parts[i].part->free(binary->parts[i].state);
    rule_table_clear(&binary->rules);
    g_array_unref(binary->wanted);
    file_reader_free(binary->reader);
    g_hash_table_destroy(binary->sections);
    g_free(binary->segments);
    g_free(binary);
}

void binary_count_bytes(struct binary *binary)
{
    binary->bytes = sizeof(*binary) + binary->other_bytes + binary->rules.bytes +
                    file_reader_bytes(binary->reader);
}

bool binary_spend(struct binary *binary)
{
    return binary->effort++ < MAX_EFFORT;
}

void binary_charge(struct binary *binary, size_t bytes)
{
    binary->other_bytes += bytes;
}

const struct architecture *binary_architecture(const struct binary *binary)
{
    return binary->arch;
}

struct dso *binary_dso(const struct binary *binary)
{
    return binary->dso;
}

uint64_t binary_entry(const struct binary *binary)
{
    return binary->entry;
}

static struct extent segment_extent(const GElf_Phdr *segment)
{
    return segment ? (struct extent){segment->p_vaddr, segment->p_filesz} : (struct extent){0};
}

struct extent binary_segment(const struct binary *binary, uint32_t type)
{
    for (size_t i = 0; i < binary->segment_count; i++)
        if (binary->segments[i].p_type == type)
            return segment_extent(&binary->segments[i]);
    return (struct extent){0};
}

bool binary_loaded_segment(const struct binary *binary, size_t index, struct extent *segment)
{
    for (size_t i = 0; i < binary->segment_count; i++) {
        if (binary->segments[i].p_type == PT_LOAD && index-- == 0) {
            *segment = segment_extent(&binary->segments[i]);
            return true;
        }
    }
    return false;
}

struct extent binary_section(const struct binary *binary, const char *name)
{
    const struct extent *extent = g_hash_table_lookup(binary->sections, name);
    return extent ? *extent : (struct extent){0};
}

static const GElf_Phdr *loaded_segment(const struct binary *binary, uint64_t address)
{
    for (size_t i = 0; i < binary->segment_count; i++) {
        const GElf_Phdr *segment = &binary->segments[i];
        if (segment->p_type == PT_LOAD && extent_holds(segment_extent(segment), address))
            return segment;
    }
    return NULL;
}

struct extent binary_code_at(const struct binary *binary, uint64_t address)
{
    const GElf_Phdr *segment = loaded_segment(binary, address);
    return segment_extent(segment && segment->p_flags & PF_X ? segment : NULL);
}

struct extent binary_rest_of_segment(const struct binary *binary, uint64_t address)
{
    const GElf_Phdr *segment = loaded_segment(binary, address);
    return (struct extent){address, segment ? segment->p_filesz - (address - segment->p_vaddr) : 0};
}

bool binary_mapped_segment(const struct binary *binary, uint64_t offset,
                           struct mapped_segment *found)
{
    /* Segments may share a page of the file, so the offset alone could name a data segment. */
    for (size_t i = 0; i < binary->segment_count; i++) {
        *found = as_mapped_code(&binary->segments[i]);
        if (extent_holds(found->in_file, offset))
            return true;
    }
    return false;
}

size_t binary_read(struct binary *binary, uint64_t address, void *buffer, size_t size)
{
    const GElf_Phdr *segment = loaded_segment(binary, address);
    if (!segment || binary->would_block)
        return 0;
    uint64_t offset = address - segment->p_vaddr;
    ssize_t count =
        file_reader_read(binary->reader, segment->p_offset + offset, buffer,
                         MIN(size, segment->p_filesz - offset), binary->dso->holder_may_block);
    binary->would_block = count < 0;
    return MAX(count, 0);
}

void *binary_read_extent(struct binary *binary, struct extent extent)
{
    const GElf_Phdr *segment = loaded_segment(binary, extent.start);
    if (!segment || extent.size > binary_rest_of_segment(binary, extent.start).size ||
        extent.size > MIN((uint64_t)binary->dso->status.st_size, BINARY_MAX_TABLE_BYTES))
        return NULL;
    return file_read_range(binary->dso->fd, segment->p_offset + (extent.start - segment->p_vaddr),
                           extent.size);
}

void *binary_part(struct binary *binary, const struct binary_part *part)
{
    size_t i = 0;
    for (; i < BINARY_MAX_PARTS && binary->parts[i].part; i++)
        if (binary->parts[i].part == part)
            return binary->parts[i].state;
    g_assert(i < BINARY_MAX_PARTS);
    if (!binary->dso->holder_may_block) {
        binary->would_block = true;
        return NULL;
    }
    size_t bytes = 0;
    binary->parts[i].part = part;
    binary->parts[i].state = part->load(binary, &bytes);
    binary_charge(binary, bytes);
    return binary->parts[i].state;
}
