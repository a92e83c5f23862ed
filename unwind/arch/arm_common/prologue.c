#include "unwind/arch/arm_common/prologue.h"

#include "unwind/arch/arm_common/bodies.h"
#include "unwind/arch/arm_common/flow.h"

#define MAX_LEAF_BYTES 1024
#define MAX_CANDIDATES 3
#define SEARCH_BUDGET 65536
#define LARGE_FUNCTION 256 /* instructions */

/* What a run from a supposed entry has shown. */
struct survey {
    struct model at_site, in_body;
    bool reached, has_body, has_switch;
    bool returns, is_false; /* a return was seen that undoes this prologue, or another */
    int32_t final_sp;       /* above zero if the function began before the entry */
    uint32_t anchors;       /* frame pointers that were in use while sp was not constant */
    uint64_t first_call;
    bool calls_differ; /* in sp */
    uint64_t last;     /* the highest address inside the frame */
};

static uint32_t live_frame_pointers(const struct instruction_set *set, const struct model *model)
{
    uint32_t live = 0;

    for (uint32_t left = set->frame_pointers; left; left &= left - 1)
        if (location_is_from(model->value[__builtin_ctz(left)], set->sp))
            live |= left & -left;
    return live;
}

/* Of those, the ones that point at their own saved value, as no ordinary pointer does. */
static uint32_t linked_frame_pointers(const struct instruction_set *set, const struct model *model)
{
    uint32_t linked = 0;

    for (uint32_t left = live_frame_pointers(set, model); left; left &= left - 1) {
        unsigned reg = __builtin_ctz(left);
        const struct slot *slot = model_find_saved(model, location_value(reg, 0));

        if (slot && slot->place.offset == model->value[reg].offset)
            linked |= 1U << reg;
    }
    return linked;
}

/* Where the value that a register had on entry is now. */
static struct location find_original(const struct instruction_set *set, const struct model *model,
                                     unsigned reg, int32_t final_sp)
{
    struct location original = location_value(reg, 0), sp = model->value[set->sp];
    const struct slot *slot = model_find_saved(model, original);

    if (slot && slot->place.base == set->sp &&
        (!location_is_from(sp, set->sp) || slot->place.offset >= sp.offset))
        return location_memory(BASE_CFA, offset_add(slot->place.offset, -(int64_t)final_sp));
    if (location_equal(model->value[reg], original))
        return original;
    for (unsigned holder = 0; holder < REGISTER_COUNT; holder++)
        if (location_equal(model->value[holder], original))
            return location_value(holder, 0);
    return location_unknown();
}

static bool describe_frame(const struct instruction_set *set, const struct survey *survey,
                           const struct model *model, struct rule *rule)
{
    uint32_t live = live_frame_pointers(set, model);
    uint32_t anchors = linked_frame_pointers(set, model) ?: live & survey->anchors;
    unsigned base = anchors ? (unsigned)__builtin_ctz(anchors) : set->sp;

    if (!location_is_from(model->value[base], set->sp))
        return false;
    *rule = RULE_INIT(RULE_CALL, SOURCE_ANALYSIS);
    rule->cfa =
        location_value(base, offset_add(survey->final_sp, -(int64_t)model->value[base].offset));
    rule->pc = find_original(set, model, set->lr, survey->final_sp);
    for (uint32_t left = set->preserved; left; left &= left - 1) {
        unsigned reg = __builtin_ctz(left);
        struct location location = find_original(set, model, reg, survey->final_sp);

        if (!location_is_from(location, reg))
            rule->registers[reg] = location;
    }
    return rule->pc.kind != LOCATION_UNKNOWN;
}

static void note_exit(struct survey *survey, const struct flow *flow)
{
    const struct instruction_set *set = flow->code->set;
    struct model model = flow_outcome(flow);
    struct location pc = model_return_address(&model, set, &flow->instruction);
    struct location sp = model.value[set->sp], link = location_value(set->lr, 0);

    if (flow->instruction.control == CONTROL_INDIRECT && model_find_saved(&model, link)) {
        survey->in_body = flow->path.model;
        survey->has_body = survey->has_switch = true;
    } else if (survey->returns || sp.kind != LOCATION_VALUE) {
        return;
    } else if (location_equal(pc, link) && sp.base == set->sp && sp.offset >= 0) {
        survey->returns = true;
        survey->final_sp = sp.offset;
    } else if (flow->instruction.control == CONTROL_RETURN && pc.kind == LOCATION_MEMORY) {
        survey->is_false = true;
    }
}

static void note_call(struct survey *survey, const struct flow *flow)
{
    unsigned sp = flow->code->set->sp;

    if (!survey->has_body)
        survey->in_body = flow->path.model;
    survey->has_body = true;
    survey->first_call = survey->first_call ?: flow->instruction.address;
    survey->calls_differ |= !location_equal(survey->in_body.value[sp], flow->path.model.value[sp]);
}

static void note_instruction(struct survey *survey, struct flow *flow)
{
    const struct instruction_set *set = flow->code->set;
    const struct model *model = &flow->path.model;
    uint64_t address = flow->instruction.address;
    bool in_frame = model_find_saved(model, location_value(set->lr, 0));

    if (flow->sp_varies || !location_is_from(model->value[set->sp], set->sp))
        survey->anchors |= live_frame_pointers(set, model);
    flow->sp_varies = false;

    /* Another function, reached by a tail call or past a call that does not return. */
    if (flow->path.saved.kind != LOCATION_UNKNOWN && code_saves_link(flow->code, address)) {
        flow_prune(flow);
        return;
    }
    if (in_frame) {
        flow->path.saved = location_value(set->lr, 0);
        survey->last = MAX(survey->last, address);
    }
    if (in_frame && flow->instruction.control == CONTROL_CALL)
        note_call(survey, flow);
    if (instruction_leaves(&flow->instruction))
        note_exit(survey, flow);
}

/* A register that may be a frame pointer is one if sp varies anywhere in the function. */
static bool is_settled(const struct instruction_set *set, const struct survey *survey)
{
    if (!survey->reached || !survey->returns)
        return false;

    uint32_t live = live_frame_pointers(set, &survey->at_site);
    return !live || (live & survey->anchors) || linked_frame_pointers(set, &survey->at_site);
}

/* One that has turned out large is followed to its end, to be remembered. */
static bool is_large(const struct flow *flow)
{
    return flow->steps > LARGE_FUNCTION && flow->budget == SEARCH_BUDGET;
}

static void remember_body(struct code *code, const struct survey *survey, uint64_t entry)
{
    unsigned step = code_alignment(entry);
    uint64_t first = MAX(survey->first_call, entry + MAX_PROLOGUE_BYTES);
    struct rule rule;

    if (!survey->has_body || !describe_frame(code->set, survey, &survey->in_body, &rule) ||
        (survey->calls_differ && rule.cfa.base == code->set->sp) || survey->last < first)
        return;

    uint64_t end = code_find_prologue(code, entry + MAX_PROLOGUE_BYTES + step, 1,
                                      survey->last - entry - MAX_PROLOGUE_BYTES);
    if (end > first)
        body_add(code, (struct extent){first, end - first}, &rule);
}

static void run_survey(struct flow *flow, uint64_t address, bool is_return, struct survey *survey)
{
    while (!survey->is_false && (is_large(flow) || !is_settled(flow->code->set, survey)) &&
           flow_next(flow)) {
        if (is_return && flow->instruction.control == CONTROL_CALL &&
            flow->path.position.address == address) {
            survey->at_site = flow_outcome(flow);
            survey->reached = true;
        } else if (!is_return && flow->instruction.address == address) {
            survey->at_site = flow->path.model;
            survey->reached = true;
        }
        note_instruction(survey, flow);
    }
}

/* Replaces `match` if it finds a better one. */
static void try_entry(struct code *code, uint64_t entry, uint64_t address, bool is_return,
                      unsigned budget, bool is_known, struct prologue_match *match)
{
    struct survey survey = {.returns = is_known};
    struct prologue_match found = {.entry = entry};
    SCOPED_FLOW flow;

    flow_init(&flow, code, entry, budget);
    run_survey(&flow, address, is_return, &survey);
    if (survey.is_false)
        return;
    if (is_large(&flow))
        remember_body(code, &survey, entry);
    if (survey.reached)
        found.result = PROLOGUE_REACHES;
    else if (survey.has_body && entry < address && address < survey.last)
        found.result = PROLOGUE_AROUND;
    else if (survey.has_switch && entry < address)
        found.result = PROLOGUE_BEFORE;

    if (found.result > match->result &&
        describe_frame(code->set, &survey, survey.reached ? &survey.at_site : &survey.in_body,
                       &found.rule))
        *match = found;
    else if (is_known && survey.reached && found.rule.kind == RULE_CALL)
        *match = (struct prologue_match){PROLOGUE_LOST, entry, found.rule};
}

void prologue_follow(struct code *code, uint64_t entry, uint64_t address, bool is_return,
                     unsigned budget, struct prologue_match *match)
{
    match->result = PROLOGUE_NOTHING;
    try_entry(code, entry, address, is_return, budget, true, match);
}

static bool runs_straight(struct code *code, uint64_t from, uint64_t to)
{
    struct position position = {.address = from};
    struct instruction instruction;

    while (position.address < to) {
        code_decode(code, &position, &instruction);
        if (instruction.control == CONTROL_CALL || !instruction_goes_on(&instruction))
            return false;
    }
    return position.address == to;
}

static bool lowers_sp(struct code *code, uint64_t address)
{
    struct position position = {.address = address};
    struct instruction instruction;

    code_decode(code, &position, &instruction);
    for (unsigned i = 0; i < instruction.operation_count; i++) {
        struct operation operation = instruction.operations[i];

        if (operation.kind == OPERATION_SET && operation.reg == code->set->sp &&
            operation.base == code->set->sp && operation.operand < 0)
            return code_is_instruction(code, address);
    }
    return false;
}

static bool precedes_save(struct code *code, uint64_t address)
{
    return code->set->role(code_word(code, address), address & 1) == ROLE_MAKES_ROOM &&
           code_is_instruction(code, address);
}

/* The earliest instruction of a kind that leads straight to `address`, or that address. */
static uint64_t rewind_to(struct code *code, uint64_t address,
                          bool (*is_wanted)(struct code *, uint64_t))
{
    unsigned step = code_alignment(address);
    uint64_t earliest = address;

    for (unsigned back = step; back <= MIN(address, MAX_PROLOGUE_BYTES); back += step)
        if (is_wanted(code, address - back) && runs_straight(code, address - back, earliest))
            earliest = address - back;
    return earliest;
}

void prologue_search(struct code *code, uint64_t address, bool is_return,
                     struct prologue_match *match)
{
    unsigned step = code_alignment(address), candidates = 0;
    struct extent segment = binary_code_at(code->binary, address - step);
    /* An exact pc may be inside a prologue, ahead of the store of lr. */
    uint64_t save = is_return ? address : address + MAX_PROLOGUE_BYTES;

    while (save > address && !extent_holds(segment, save - step))
        save -= step;
    match->result = PROLOGUE_NOTHING;
    while (match->result < PROLOGUE_AROUND && candidates < MAX_CANDIDATES) {
        save = code_find_prologue(code, save - step, -1, MAX_FUNCTION_BYTES);
        if (!code_saves_link(code, save))
            return;

        uint64_t entry = rewind_to(code, save, precedes_save);
        struct prologue_match found = {0};
        if (entry > address)
            continue;
        try_entry(code, entry, address, is_return, SEARCH_BUDGET, false, &found);
        /* An earlier prologue is the site's only if the nearer ones were data that looked so. */
        if (found.result == PROLOGUE_REACHES || match->result == PROLOGUE_NOTHING)
            *match = found;
        candidates++;
    }
}

void prologue_search_leaf(struct code *code, uint64_t address, struct prologue_match *match)
{
    unsigned step = code_alignment(address);

    match->result = PROLOGUE_NOTHING;
    for (unsigned back = step; back <= MIN(address, MAX_LEAF_BYTES); back += step) {
        if (lowers_sp(code, address - back)) {
            try_entry(code, rewind_to(code, address - back, lowers_sp), address, false,
                      MAX_LEAF_BYTES, false, match);
            return;
        }
    }
}
