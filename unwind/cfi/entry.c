#include "unwind/cfi/entry.h"

#include <dwarf.h>
#include <string.h>

#define MAX_ENTRY_BYTES (1 << 20)

struct entry {
    uint64_t end;
    bool is_cie;
    uint64_t cie_position;
    struct cursor body; /* what follows the CIE pointer */
};

void cfi_section_init(struct cfi_section *section, struct binary *binary, bool is_debug_frame,
                      struct extent extent, uint8_t *bytes)
{
    *section = (struct cfi_section){
        .binary = binary,
        .is_debug_frame = is_debug_frame,
        .extent = extent,
        .bytes = bytes,
        .fde_buffer = g_byte_array_new(),
        .cie_buffer = g_byte_array_new(),
    };
}

void cfi_section_clear(struct cfi_section *section)
{
    g_byte_array_unref(section->fde_buffer);
    g_byte_array_unref(section->cie_buffer);
    g_free(section->bytes);
}

uint64_t cursor_encoded(struct cursor *cursor, uint8_t encoding, unsigned word_size,
                        uint64_t address)
{
    static const uint8_t sizes[8] = {
        [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8};
    unsigned format = encoding & 7, relative_to = encoding & 0x70;
    unsigned size = format == DW_EH_PE_absptr ? word_size : sizes[format];
    if (!size || relative_to > DW_EH_PE_pcrel) {
        cursor->failed = true;
        return 0;
    }
    uint64_t value = encoding & DW_EH_PE_signed ? (uint64_t)cursor_signed(cursor, size)
                                                : cursor_unsigned(cursor, size);
    value += relative_to == DW_EH_PE_pcrel ? address : 0;
    return word_size == 4 ? (uint32_t)value : value;
}

static struct cursor fetch(struct cfi_section *section, uint64_t position, size_t size,
                           GByteArray *buffer)
{
    if (!extent_holds(section->extent, position))
        return cursor_over("", 0);
    uint64_t offset = position - section->extent.start;
    size = MIN(size, section->extent.size - offset);
    g_byte_array_set_size(buffer, size);
    if (section->bytes)
        memcpy(buffer->data, section->bytes + offset, size);
    else
        size = binary_read(section->binary, position, buffer->data, size);
    return cursor_over(buffer->data, size);
}

static bool read_entry(struct cfi_section *section, uint64_t position, GByteArray *buffer,
                       struct entry *entry)
{
    struct cursor header = fetch(section, position, 12, buffer);
    uint64_t length = cursor_unsigned(&header, 4);
    bool wide = length == UINT32_MAX;
    if (wide)
        length = cursor_unsigned(&header, 8);
    if (header.failed || !length || length > MAX_ENTRY_BYTES)
        return false;

    position += wide ? 12 : 4;
    entry->end = position + length;
    entry->body = fetch(section, position, length, buffer);
    if (entry->body.left != length)
        return false;
    int64_t id = cursor_signed(&entry->body, wide && section->is_debug_frame ? 8 : 4);
    entry->is_cie = id == (section->is_debug_frame ? -1 : 0);
    entry->cie_position = section->is_debug_frame ? (uint64_t)id : position - id;
    return !entry->body.failed;
}

static bool parse_augmentation(struct cie *cie, const char *letters, struct cursor data,
                               unsigned word_size)
{
    for (; *letters; letters++) {
        if (*letters == 'R')
            cie->address_encoding = cursor_unsigned(&data, 1);
        else if (*letters == 'P')
            cursor_encoded(&data, cursor_unsigned(&data, 1) & 0xf, word_size, 0);
        else if (*letters == 'L')
            cursor_take(&data, 1);
        else if (*letters == 'S')
            cie->is_signal_frame = true;
        else if (!strchr("zBG", *letters))
            return false;
    }
    return !data.failed;
}

static bool parse_cie(struct cie *cie, struct cursor body, unsigned word_size)
{
    *cie = (struct cie){.version = cursor_unsigned(&body, 1)};
    const char *letters = (const char *)body.next;
    cursor_take(&body, strnlen(letters, body.left) + 1);
    if (body.failed || (cie->version != 1 && cie->version != 3 && cie->version != 4))
        return false;
    if (cie->version == 4)
        cursor_take(&body, 2); /* the sizes of addresses and segment selectors */

    cie->factors = body;
    cursor_uleb128(&body);
    cursor_uleb128(&body);
    uint64_t column = cie->version == 1 ? cursor_unsigned(&body, 1) : cursor_uleb128(&body);
    cie->factors.left -= body.left;

    cie->has_augmentation_data = letters[0] == 'z';
    struct cursor data = cursor_take(&body, cie->has_augmentation_data ? cursor_uleb128(&body) : 0);
    cie->instructions = body;
    return column <= UINT8_MAX && !body.failed && parse_augmentation(cie, letters, data, word_size);
}

static const struct cie *read_cie(struct cfi_section *section, uint64_t position,
                                  unsigned word_size)
{
    if (!extent_holds(section->extent, position))
        return NULL;
    if (section->cie_position != position + 1) {
        struct entry entry;
        section->cie_position = 0;
        if (!read_entry(section, position, section->cie_buffer, &entry) || !entry.is_cie ||
            !parse_cie(&section->cie, entry.body, word_size))
            return NULL;
        section->cie_position = position + 1;
    }
    return &section->cie;
}

int cfi_section_next(struct cfi_section *section, uint64_t *position, struct fde *fde)
{
    unsigned word_size = binary_architecture(section->binary)->word_size;
    struct entry entry;
    if (!read_entry(section, *position, section->fde_buffer, &entry))
        return -1;
    *position = entry.end;
    fde->cie = entry.is_cie ? NULL : read_cie(section, entry.cie_position, word_size);
    if (!fde->cie)
        return 0;

    struct cursor body = entry.body;
    uint8_t encoding = fde->cie->address_encoding;
    fde->function.start = cursor_encoded(&body, encoding, word_size, entry.end - body.left);
    fde->function.size = cursor_encoded(&body, encoding & 0xf, word_size, 0);
    fde->function.start &= ~(uint64_t)binary_architecture(section->binary)->mode_mask;
    if (fde->cie->has_augmentation_data)
        cursor_take(&body, cursor_uleb128(&body));
    fde->instructions = body;
    return !body.failed && fde->function.size <= UINT64_MAX - fde->function.start;
}
