#include "unwind/cfi/row.h"

#include <dwarf.h>

#define MAX_COLUMN 255
#define MAX_REMEMBERED 16
#define PRIMARY_OPCODE 0xc0

/* Operands: a register, a LEB128 number, a block, or so many bytes. */
static const char *const operands[DW_CFA_advance_loc] = {
    [DW_CFA_nop] = "",
    [DW_CFA_advance_loc1] = "1",
    [DW_CFA_advance_loc2] = "2",
    [DW_CFA_advance_loc4] = "4",
    [DW_CFA_offset_extended] = "rn",
    [DW_CFA_restore_extended] = "r",
    [DW_CFA_undefined] = "r",
    [DW_CFA_same_value] = "r",
    [DW_CFA_register] = "rr",
    [DW_CFA_remember_state] = "",
    [DW_CFA_restore_state] = "",
    [DW_CFA_def_cfa] = "rn",
    [DW_CFA_def_cfa_register] = "r",
    [DW_CFA_def_cfa_offset] = "n",
    [DW_CFA_def_cfa_expression] = "b",
    [DW_CFA_expression] = "rb",
    [DW_CFA_offset_extended_sf] = "rn",
    [DW_CFA_def_cfa_sf] = "rn",
    [DW_CFA_def_cfa_offset_sf] = "n",
    [DW_CFA_val_offset] = "rn",
    [DW_CFA_val_offset_sf] = "rn",
    [DW_CFA_val_expression] = "rb",
    [DW_CFA_AARCH64_negate_ra_state] = "",
    [DW_CFA_GNU_args_size] = "n",
    [DW_CFA_GNU_negative_offset_extended] = "rn",
};

/* Moves past the operands, and returns the last. */
static uint64_t read_operands(struct cursor *code, unsigned opcode, bool *has_expression)
{
    unsigned primary = opcode & PRIMARY_OPCODE;
    const char *shape = primary == DW_CFA_offset ? "n" : primary ? "" : operands[opcode];
    uint64_t value = opcode - primary;
    code->failed |= !shape;
    for (; shape && *shape; shape++) {
        value =
            g_ascii_isdigit(*shape) ? cursor_unsigned(code, *shape - '0') : cursor_uleb128(code);
        code->failed |= *shape == 'r' && value > MAX_COLUMN;
        *has_expression |= *shape == 'b';
        if (*shape == 'b')
            cursor_take(code, value);
    }
    return value;
}

static bool advances(unsigned opcode)
{
    return (opcode & PRIMARY_OPCODE) == DW_CFA_advance_loc ||
           (opcode >= DW_CFA_advance_loc1 && opcode <= DW_CFA_advance_loc4);
}

bool cfi_select_row(const struct cie *cie, struct cursor code, uint64_t distance, GString *row,
                    bool *has_expression)
{
    struct cursor factors = cie->factors;
    uint64_t code_alignment = (uint32_t)cursor_uleb128(&factors);
    size_t remembered[MAX_REMEMBERED], depth = 0;
    while (code.left && !code.failed) {
        const uint8_t *start = code.next;
        unsigned opcode = cursor_unsigned(&code, 1);
        uint64_t operand = read_operands(&code, opcode, has_expression);
        if (advances(opcode)) {
            if (__builtin_sub_overflow(distance, operand * code_alignment, &distance))
                break;
        } else if (opcode == DW_CFA_remember_state) {
            if (depth == MAX_REMEMBERED)
                return false;
            remembered[depth++] = row->len;
        } else if (opcode == DW_CFA_restore_state) {
            if (depth == 0)
                return false;
            g_string_truncate(row, remembered[--depth]);
        } else if (opcode != DW_CFA_nop && opcode != DW_CFA_GNU_args_size && !code.failed) {
            g_string_append_len(row, (const char *)start, code.next - start);
        }
    }
    return !code.failed;
}
