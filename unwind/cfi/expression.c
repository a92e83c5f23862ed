#include "unwind/cfi/expression.h"

#include <dwarf.h>

#define MAX_DEPTH 8

/* base + scale * index + offset; if `loaded`, the word at that address, plus addend. */
struct term {
    unsigned base, index;
    uint64_t scale, offset, addend;
    bool loaded;
};

struct machine {
    const struct expression_context *context;
    struct term stack[MAX_DEPTH];
    size_t depth;
};

static struct term sum(unsigned base, uint64_t offset)
{
    return (struct term){.base = base, .offset = offset};
}

static bool is_constant(struct term term)
{
    return term.base == NO_REGISTER && !term.scale && !term.loaded;
}

static bool push(struct machine *machine, struct term term)
{
    if (machine->depth == MAX_DEPTH)
        return false;
    machine->stack[machine->depth++] = term;
    return true;
}

static bool push_register(struct machine *machine, uint64_t number, uint64_t offset)
{
    const struct expression_context *context = machine->context;
    if (number < context->arch->register_count)
        return push(machine, sum(number, offset));
    return number == context->pc_column && push(machine, sum(NO_REGISTER, context->pc + offset));
}

static bool add(struct term *a, struct term b)
{
    if (is_constant(b)) {
        *(a->loaded ? &a->addend : &a->offset) += b.offset;
        return true;
    }
    if (a->loaded || b.loaded || (a->scale && b.scale) ||
        (a->base != NO_REGISTER && b.base != NO_REGISTER))
        return false;
    if (b.base != NO_REGISTER)
        a->base = b.base;
    if (b.scale) {
        a->index = b.index;
        a->scale = b.scale;
    }
    a->offset += b.offset;
    return true;
}

static bool multiply(struct term *a, uint64_t factor)
{
    if (a->loaded || a->scale || a->base == BASE_CFA)
        return false;
    if (a->base != NO_REGISTER) {
        a->index = a->base;
        a->scale = factor;
        a->base = NO_REGISTER;
    }
    a->offset *= factor;
    return true;
}

static bool combine(struct term *a, uint8_t atom, struct term b)
{
    if (atom == DW_OP_plus)
        return add(a, b);
    if (!is_constant(b))
        return false;
    if (atom == DW_OP_minus)
        return add(a, sum(NO_REGISTER, -b.offset));
    if (atom == DW_OP_mul)
        return multiply(a, b.offset);
    if (atom == DW_OP_shl)
        return b.offset < 64 && multiply(a, UINT64_C(1) << b.offset);
    if (!is_constant(*a) || (atom != DW_OP_and && atom != DW_OP_ge))
        return false;
    a->offset = atom == DW_OP_and ? a->offset & b.offset : (int64_t)a->offset >= (int64_t)b.offset;
    return true;
}

static bool execute(struct machine *machine, const Dwarf_Op *op)
{
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        return push(machine, sum(NO_REGISTER, op->atom - DW_OP_lit0));
    if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
        return push(machine, sum(NO_REGISTER, op->number));
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return push_register(machine, op->atom - DW_OP_breg0, op->number);
    if (op->atom == DW_OP_bregx || op->atom == DW_OP_regx)
        return push_register(machine, op->number, op->atom == DW_OP_bregx ? op->number2 : 0);
    if (op->atom == DW_OP_call_frame_cfa)
        return push(machine, sum(BASE_CFA, 0));
    if (!machine->depth)
        return false;

    struct term *top = &machine->stack[machine->depth - 1];
    switch (op->atom) {
    case DW_OP_stack_value:
        return true;
    case DW_OP_drop:
        machine->depth--;
        return true;
    case DW_OP_plus_uconst:
        return add(top, sum(NO_REGISTER, op->number));
    case DW_OP_deref:
        if (top->loaded)
            return false;
        top->loaded = true;
        return true;
    default:
        return --machine->depth && combine(top - 1, op->atom, *top);
    }
}

static bool fits(uint64_t value)
{
    return (int64_t)value == (int32_t)value;
}

static bool reduce(const struct expression_context *context, const Dwarf_Op *ops, size_t count,
                   struct term *result)
{
    struct machine machine = {.context = context};
    for (size_t i = 0; i < count; i++)
        if (!execute(&machine, &ops[i]))
            return false;
    if (!machine.depth)
        return false;
    *result = machine.stack[machine.depth - 1];
    return result->base != NO_REGISTER && fits(result->offset) && fits(result->addend) &&
           result->scale <= UINT16_MAX;
}

static struct location term_location(struct term term)
{
    return (term.loaded ? location_memory : location_value)(term.base, (int32_t)term.offset);
}

bool expression_to_cfa(const struct expression_context *context, const Dwarf_Op *ops, size_t count,
                       struct rule *rule)
{
    struct term term;
    if (!reduce(context, ops, count, &term) || term.base == BASE_CFA)
        return false;
    rule->cfa = term_location(term);
    rule->cfa_addend = (int32_t)term.addend;
    rule->cfa_index = term.index;
    rule->cfa_scale = term.scale;
    return true;
}

struct location expression_to_location(const struct expression_context *context,
                                       const Dwarf_Op *ops, size_t count)
{
    struct term term;
    if (!reduce(context, ops, count, &term) || term.scale || term.addend)
        return location_unknown();
    uint8_t last = ops[count - 1].atom;
    if (last != DW_OP_stack_value && last != DW_OP_regx) {
        if (term.loaded)
            return location_unknown();
        term.loaded = true;
    }
    return term_location(term);
}
