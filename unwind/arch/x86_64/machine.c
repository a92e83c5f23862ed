#include "unwind/arch/x86_64/machine.h"

#include <glib.h>

static const struct value unknown = {ORIGIN_UNKNOWN, 0};

void machine_init(struct machine *machine, struct origins *origins)
{
    machine->origins = origins;
    machine->store_count = 0;
    origins->count = X86_REGISTERS;
    for (unsigned i = 0; i < X86_REGISTERS; i++) {
        machine->registers[i] = initial_value(i);
        origins->loaded_from[i] = unknown;
    }
}

static struct value new_origin(struct origins *origins, struct value loaded_from)
{
    if (origins->count == ORIGIN_COUNT)
        return unknown;
    origins->loaded_from[origins->count] = loaded_from;
    return (struct value){origins->count++, 0};
}

static struct value loaded_from(const struct machine *machine, uint32_t origin)
{
    return origin == ORIGIN_UNKNOWN ? unknown : machine->origins->loaded_from[origin];
}

static struct value load(struct machine *machine, struct value address)
{
    for (size_t i = 0; i < machine->store_count; i++)
        if (value_equal(machine->stores[i].address, address))
            return machine->stores[i].value;
    struct origins *origins = machine->origins;
    /* A rule can go through memory twice at most: to the CFA, and from there to a register. */
    if (address.origin >= X86_REGISTERS &&
        loaded_from(machine, address.origin).origin >= X86_REGISTERS)
        return unknown;
    for (size_t i = X86_REGISTERS; i < origins->count; i++)
        if (value_equal(origins->loaded_from[i], address))
            return (struct value){i, 0};
    return new_origin(origins, address);
}

/* Whether losing track of a stored value could cost a rule anything. */
static bool is_frame_material(struct value value)
{
    return value.origin == RSP ||
           (value.origin < X86_REGISTERS && X86_CALLEE_SAVED >> value.origin & 1 && !value.offset);
}

static void store(struct machine *machine, struct value address, struct value value, bool pushed)
{
    size_t i = 0;
    while (i < machine->store_count && !value_equal(machine->stores[i].address, address))
        i++;
    if (i == machine->store_count) {
        if (address.origin == ORIGIN_UNKNOWN || !(pushed || is_frame_material(value)))
            return;
        /* The first stores are a prologue's, so when the list is full its last entry gives way. */
        machine->store_count = MIN(i + 1, MACHINE_STORES);
        i = machine->store_count - 1;
    }
    machine->stores[i] = (struct store){address, value};
}

static void forget(struct machine *machine, unsigned reg)
{
    /* A realigned sp needs an identity, for the old one to be found again in its frame. */
    machine->registers[reg] = reg == RSP ? new_origin(machine->origins, unknown) : unknown;
}

static void pop(struct machine *machine, unsigned reg)
{
    struct value sp = machine->registers[RSP];
    machine->registers[RSP] = value_plus(sp, 8);
    if (reg != NO_REGISTER)
        machine->registers[reg] = load(machine, sp);
}

void machine_execute(struct machine *machine, const struct instruction *instruction)
{
    struct value *registers = machine->registers;
    unsigned reg = instruction->reg;
    struct value operand = reg < X86_REGISTERS ? registers[reg] : unknown;
    struct value sum = instruction->base < X86_REGISTERS
                           ? value_plus(registers[instruction->base], instruction->offset)
                           : unknown;
    switch (instruction->operation) {
    case OP_MOVE:
        registers[reg] = sum;
        break;
    case OP_LOAD:
        registers[reg] = load(machine, sum);
        break;
    case OP_STORE:
        store(machine, sum, operand, false);
        break;
    case OP_PUSH:
        registers[RSP] = value_plus(registers[RSP], -8);
        store(machine, registers[RSP], operand, true);
        break;
    case OP_LEAVE:
        registers[RSP] = registers[RBP];
        pop(machine, RBP);
        break;
    case OP_POP:
        pop(machine, reg);
        break;
    default:
        for (unsigned left = instruction->clobbers; left; left &= left - 1)
            forget(machine, __builtin_ctz(left));
    }
    if (registers[RSP].origin == ORIGIN_UNKNOWN)
        forget(machine, RSP);
}

static bool set_cfa(const struct machine *machine, struct value cfa, struct rule *rule)
{
    struct value slot = loaded_from(machine, cfa.origin);
    if (cfa.origin < X86_REGISTERS) {
        rule->cfa = location_value(cfa.origin, cfa.offset);
    } else if (slot.origin < X86_REGISTERS) {
        rule->cfa = location_memory(slot.origin, slot.offset);
        rule->cfa_addend = cfa.offset;
    }
    return rule->cfa.kind != LOCATION_SAME;
}

/* Where a value was when execution began. */
static struct location location_at_start(const struct machine *machine, struct value value,
                                         struct value cfa)
{
    if (value.origin < X86_REGISTERS)
        return location_value(value.origin, value.offset);
    struct value slot = loaded_from(machine, value.origin);
    if (!value.offset && slot.origin == cfa.origin)
        return location_memory(BASE_CFA, slot.offset - cfa.offset);
    if (!value.offset && slot.origin < X86_REGISTERS)
        return location_memory(slot.origin, slot.offset);
    return location_unknown();
}

/* Where the return address that is about to be used lay when execution began. */
static struct value find_return_slot(struct machine *machine, struct value *pc)
{
    struct value sp = machine->registers[RSP];
    *pc = load(machine, sp);
    struct value slot = loaded_from(machine, pc->origin);
    /* A frame record holds even if a callee has popped its own arguments, and so moved sp. */
    bool left_record =
        value_equal(loaded_from(machine, machine->registers[RBP].origin), initial_value(RBP));
    /* And to push some other address and return is to make a tail call. */
    bool tail_call = sp.origin == RBP && slot.origin != RBP && pc->origin >= X86_REGISTERS;
    if (left_record && (slot.origin == RSP || tail_call)) {
        slot = value_plus(initial_value(RBP), 8);
        *pc = load(machine, slot);
    }
    /* Code that drops its arguments moves the return address first; its old slot is what counts. */
    return slot.origin == RSP || slot.origin == RBP ? slot : sp;
}

bool machine_rule_at_start(struct machine *machine, struct rule *rule)
{
    struct value pc, cfa = value_plus(find_return_slot(machine, &pc), 8),
                     fp = machine->registers[RBP];
    *rule = RULE_INIT(RULE_CALL, SOURCE_ANALYSIS);
    /* A routine that makes its caller's frame, and has not set rbp yet. */
    if (fp.origin == RSP) {
        cfa = value_plus(fp, 8);
        rule->flags = RULE_FRAMELESS_CALLER;
    }
    if (pc.offset || pc.origin == ORIGIN_UNKNOWN || !set_cfa(machine, cfa, rule))
        return false;
    rule->pc = location_at_start(machine, pc, cfa);
    for (unsigned i = 0; i < X86_REGISTERS && !rule->flags; i++)
        if (X86_CALLEE_SAVED >> i & 1 && !value_equal(machine->registers[i], initial_value(i)))
            rule->registers[i] = location_at_start(machine, machine->registers[i], cfa);
    return cfa.origin != RSP || cfa.offset >= (rule->pc.base == BASE_CFA ? 8 : 0);
}

/* Where a value that a register had on entry is now. */
static struct location location_at_end(const struct machine *machine, unsigned reg)
{
    struct value sp = machine->registers[RSP];
    for (size_t i = 0; i < machine->store_count; i++) {
        const struct store *each = &machine->stores[i];
        if (!value_equal(each->value, initial_value(reg)))
            continue;
        if (each->address.origin == RSP)
            return location_memory(BASE_CFA, each->address.offset - 8);
        if (each->address.origin == sp.origin)
            return location_memory(RSP, each->address.offset - sp.offset);
    }
    return location_unknown();
}

static bool find_cfa_at_end(const struct machine *machine, bool prefer_sp, struct rule *rule)
{
    /* rbp holds even where a path that was not seen moves sp. */
    const uint8_t holders[] = {
        prefer_sp ? RSP : RBP, prefer_sp ? RBP : RSP, RBX, R12, R13, R14, R15};
    for (size_t i = 0; i < G_N_ELEMENTS(holders); i++) {
        struct value value = machine->registers[holders[i]];
        if (value.origin == RSP && (holders[i] != RBP || value.offset == -8)) {
            rule->cfa = location_value(holders[i], 8 - value.offset);
            return true;
        }
    }
    struct value sp = machine->registers[RSP];
    for (size_t i = 0; i < machine->store_count; i++) {
        const struct store *each = &machine->stores[i];
        if (each->value.origin == RSP && each->address.origin == sp.origin) {
            rule->cfa = location_memory(RSP, each->address.offset - sp.offset);
            rule->cfa_addend = 8 - each->value.offset;
            return true;
        }
    }
    /* While sp is being realigned, the old one is in a scratch register. */
    for (unsigned reg = 0; reg < X86_REGISTERS; reg++) {
        if (machine->registers[reg].origin == RSP) {
            rule->cfa = location_value(reg, 8 - machine->registers[reg].offset);
            return true;
        }
    }
    return false;
}

bool machine_rule_at_end(const struct machine *machine, bool prefer_sp, struct rule *rule)
{
    *rule = RULE_INIT(RULE_CALL, SOURCE_ANALYSIS);
    rule->pc = location_memory(BASE_CFA, -8);
    for (unsigned i = 0; i < X86_REGISTERS; i++)
        if (X86_CALLEE_SAVED >> i & 1 && !value_equal(machine->registers[i], initial_value(i)))
            rule->registers[i] = location_at_end(machine, i);
    return find_cfa_at_end(machine, prefer_sp, rule);
}
