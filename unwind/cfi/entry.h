/* The framing of .eh_frame and .debug_frame: FDEs and their CIEs, read one at a time. */
#pragma once

#include <glib.h>

#include "unwind/binary.h"
#include "unwind/cursor.h"

struct cie {
    uint8_t version;
    uint8_t address_encoding;
    bool has_augmentation_data, is_signal_frame;
    struct cursor factors; /* the alignment factors and the return address's column */
    struct cursor instructions;
};

struct fde {
    struct extent function;
    const struct cie *cie;
    struct cursor instructions;
};

struct cfi_section {
    struct binary *binary;
    bool is_debug_frame;
    /* Entries are found by position: an address in .eh_frame, an offset in .debug_frame. */
    struct extent extent;
    uint8_t *bytes; /* all of it, or NULL to read entries from the binary */

    GByteArray *fde_buffer, *cie_buffer;
    uint64_t cie_position; /* plus one, of `cie` */
    struct cie cie;
};

/* Takes `bytes`. */
void cfi_section_init(struct cfi_section *section, struct binary *binary, bool is_debug_frame,
                      struct extent extent, uint8_t *bytes);
void cfi_section_clear(struct cfi_section *section);

/*
 * Reads the entry at `*position` and moves past it. Returns 1 for an FDE, which is valid until the
 * next call, 0 for a CIE or an FDE that makes no sense, and -1 at the end.
 */
int cfi_section_next(struct cfi_section *section, uint64_t *position, struct fde *fde);

/* Reads a DW_EH_PE_* pointer that lies at `address`. */
uint64_t cursor_encoded(struct cursor *cursor, uint8_t encoding, unsigned word_size,
                        uint64_t address);
