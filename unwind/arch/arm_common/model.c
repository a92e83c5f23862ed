#include "unwind/arch/arm_common/model.h"

void model_init(struct model *model)
{
    for (unsigned reg = 0; reg < REGISTER_COUNT; reg++)
        model->value[reg] = location_value(reg, 0);
    model->value[PC_REGISTER] = location_unknown();
    model->slot_count = 0;
}

static struct location displace(struct location value, int64_t distance)
{
    if (value.kind == LOCATION_VALUE)
        return location_value(value.base, offset_add(value.offset, distance));
    return distance == 0 ? value : location_unknown();
}

static bool is_among(unsigned reg, uint32_t registers)
{
    return reg < REGISTER_COUNT && bit(registers, reg);
}

/* The stack slot that an operation addresses. Other memory is not followed. */
static struct location place_of(const struct model *model, const struct instruction_set *set,
                                const struct operation *operation)
{
    struct location address = displace(model->value[operation->base], operation->operand);

    if (address.kind != LOCATION_VALUE ||
        !is_among(address.base, set->frame_pointers | 1U << set->sp))
        return location_unknown();
    return location_memory(address.base, address.offset);
}

static struct slot *slot_at(struct model *model, struct location place)
{
    for (unsigned i = 0; i < model->slot_count; i++)
        if (location_equal(model->slots[i].place, place))
            return &model->slots[i];
    return NULL;
}

static struct location load(struct model *model, unsigned reg, struct location place)
{
    struct slot *slot = place.kind == LOCATION_MEMORY ? slot_at(model, place) : NULL;
    if (!slot)
        return place;

    /* Once restored, a register may go on to code whose other predecessors never saved it. */
    struct location content = slot->content;
    if (location_is_from(content, reg))
        *slot = model->slots[--model->slot_count];
    return content;
}

static void store(struct model *model, const struct instruction_set *set, unsigned reg,
                  struct location place)
{
    if (place.kind != LOCATION_MEMORY)
        return;

    struct location content = model->value[reg];
    struct slot *slot = slot_at(model, place);
    bool is_original = content.kind == LOCATION_VALUE && content.offset == 0 &&
                       is_among(content.base, set->preserved | 1U << set->lr);
    bool was_restored = content.kind == LOCATION_MEMORY && is_among(reg, set->frame_pointers);

    if (!slot && (is_original || was_restored || reg == set->lr) && model->slot_count < MAX_SLOTS)
        slot = &model->slots[model->slot_count++];
    if (slot)
        *slot = (struct slot){place, content};
}

static struct location compute(const struct model *model, const struct operation *operation)
{
    if (operation->base == NO_REGISTER)
        return location_value(NO_REGISTER, operation->operand);

    struct location base = model->value[operation->base];
    if (operation->kind == OPERATION_SET)
        return displace(base, operation->operand);
    if (operation->kind == OPERATION_SET_UPPER) {
        uint32_t value = (base.offset & 0xffff) | (uint32_t)operation->operand << 16;
        return location_is_from(base, NO_REGISTER) ? location_value(NO_REGISTER, (int32_t)value)
                                                   : location_unknown();
    }

    struct location other = model->value[operation->operand];
    if (!location_is_from(other, NO_REGISTER))
        return location_unknown();
    return displace(base, operation->kind == OPERATION_ADD ? other.offset : -(int64_t)other.offset);
}

void model_execute(struct model *model, const struct instruction_set *set,
                   const struct instruction *instruction)
{
    uint32_t overwritten = instruction->overwritten;

    model->value[PC_REGISTER] = location_unknown();
    for (unsigned i = 0; i < instruction->operation_count; i++) {
        const struct operation *operation = &instruction->operations[i];
        unsigned reg = operation->reg;

        if (operation->kind == OPERATION_STORE)
            store(model, set, reg, place_of(model, set, operation));
        else if (operation->kind == OPERATION_LOAD)
            model->value[reg] = load(model, reg, place_of(model, set, operation));
        else
            model->value[reg] = compute(model, operation);
    }

    if (instruction->control == CONTROL_CALL)
        overwritten = ~(set->preserved | 1U << set->sp);
    for (; overwritten; overwritten &= overwritten - 1)
        model->value[__builtin_ctz(overwritten)] = location_unknown();
}

const struct slot *model_find_saved(const struct model *model, struct location content)
{
    for (unsigned i = 0; i < model->slot_count; i++)
        if (location_equal(model->slots[i].content, content))
            return &model->slots[i];
    return NULL;
}

struct location model_return_address(const struct model *model, const struct instruction_set *set,
                                     const struct instruction *instruction)
{
    return model->value[instruction->control == CONTROL_RETURN ? PC_REGISTER : set->lr];
}

static struct location relative_to(struct location cfa, struct location location)
{
    if (cfa.kind == LOCATION_VALUE && location.kind == LOCATION_MEMORY && location.base == cfa.base)
        return location_memory(BASE_CFA, offset_add(location.offset, -(int64_t)cfa.offset));
    return location;
}

void model_undone_frame(const struct model *model, const struct instruction_set *set,
                        struct location pc, struct rule *rule)
{
    *rule = RULE_INIT(RULE_CALL, SOURCE_ANALYSIS);
    rule->cfa = model->value[set->sp];
    rule->pc = relative_to(rule->cfa, pc);
    for (unsigned reg = 0; reg < REGISTER_COUNT; reg++) {
        struct location value = model->value[reg];

        if (!bit(set->preserved, reg) || location_equal(value, location_value(reg, 0)))
            continue;
        rule->registers[reg] =
            value.base == NO_REGISTER ? location_unknown() : relative_to(rule->cfa, value);
    }
}
