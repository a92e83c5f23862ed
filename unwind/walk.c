/*
 * The walk loop. Nearly every frame has a plain rule, and walk_plain() takes runs of those with
 * only pc and sp in hand: the registers that they saved are read later, if a rule turns out to
 * need one. Every other frame goes through walk_step().
 */
#include "unwind/walk.h"

#include <string.h>

#include "unwind/target.h"

#define MAX_LOOK_BACK 8
#define PREFETCH_BYTES 1024
#define CACHE_LINE_BYTES 64

static const struct mapping *find_mapping(struct walk *walk, uint64_t address)
{
    const struct address_space *space = walk->input->space;
    uint64_t hash = ((address >> 12) + space->version) * UINT64_C(0x9e3779b97f4a7c15);
    uint32_t *hint = &walk->mapping_hints[hash >> (64 - WALK_HINT_BITS)];
    const struct mapping *mapping = *hint < space->count ? &space->mappings[*hint] : NULL;
    if (mapping && mapping->start <= address && address < mapping->end &&
        mapping_holds_at(mapping, walk->input->time_ns))
        return mapping;
    mapping = target_mapping(walk->input, address);
    if (mapping)
        *hint = mapping - space->mappings;
    return mapping;
}

static void locate_in_binary(struct binary *binary, uint64_t address, struct code_range *code)
{
    struct mapped_segment segment = binary->first_code;
    if (!extent_holds(segment.in_file, address + code->bias) &&
        !binary_mapped_segment(binary, address + code->bias, &segment)) {
        code->size = 0;
        return;
    }
    uint64_t into_segment = address + code->bias - segment.in_file.start;
    uint64_t below = MIN(address - code->start, into_segment);
    uint64_t above = MIN(code->start + code->size - address, segment.in_file.size - into_segment);
    code->start = address - below;
    code->size = below + above;
    code->bias += segment.address - segment.in_file.start;
    code->binary = binary;
    code->kind = CODE_BINARY;
}

void walk_locate(struct walk *walk, uint64_t address, struct code_range *code)
{
    const struct mapping *mapping = find_mapping(walk, address);
    if (!mapping) {
        *code = (struct code_range){.kind = CODE_UNMAPPED};
        return;
    }
    *code = (struct code_range){.start = mapping->start,
                                .size = mapping->end - mapping->start,
                                .bias = mapping->file_offset - mapping->start,
                                .owner = mapping->owner,
                                .kind = CODE_UNREADABLE};
    struct dso *dso = mapping->kind == MAPPING_FILE ? mapping->dso : NULL;
    struct binary *binary = dso ? dso->binary : NULL;
    if (dso && atomic_load_explicit(&dso->last_used, memory_order_relaxed) < walk->epoch)
        atomic_store_explicit(&dso->last_used, walk->epoch, memory_order_relaxed);

    if (dso && !binary) {
        walk->needs_load = dso;
    } else if (mapping->kind == MAPPING_JIT || (binary && !binary->is_elf)) {
        code->kind = CODE_JIT;
        code->bias = 0;
        code->trust = mapping->trust;
    } else if (binary && binary->arch == walk->arch) {
        locate_in_binary(binary, address, code);
    }
}

const void *walk_ask(struct walk *walk, const struct code_range *code, enum question question,
                     struct code_site site)
{
    uint64_t key = question_key(question, site_moved(site, code->bias));
    const void *answer = rule_table_find(&code->binary->rules, key);
    if (!answer && !(answer = binary_answer(code->binary, key)))
        walk->needs_load = code->binary->dso;
    return answer;
}

enum landing walk_landing(struct walk *walk, struct code_site site)
{
    struct code_range code = walk->code;
    if (code_site_inside(site) - code.start >= code.size)
        walk_locate(walk, code_site_inside(site), &code);
    if (code.kind == CODE_UNMAPPED)
        return LANDING_UNMAPPED;
    /* An empty range is a binary's data, which the same mapping can cover. */
    if (code.kind != CODE_BINARY)
        return code.size ? LANDING_GOOD : LANDING_NO_CALL;
    const struct rule *answer = walk_ask(walk, &code, ASK_LANDING, site);
    if (!answer || answer->kind == RULE_CALL)
        return LANDING_GOOD;
    return answer->kind == RULE_ROOT ? LANDING_ROOT : LANDING_NO_CALL;
}

/* Reads one register from the deferred step that saved it. */
static void restore(struct walk *walk, const struct deferred_step *step, unsigned number)
{
    struct location location = step->rule->registers[number];
    if (location.kind == LOCATION_MEMORY &&
        target_read_word(walk->input, step->cfa + location.offset, walk->arch->word_size,
                         &walk->state.value[number]))
        walk->state.known |= 1U << number;
    else
        walk->state.known &= ~(1U << number);
}

static void restore_all(struct walk *walk)
{
    uint32_t done = 0;
    while (walk->deferred_count) {
        const struct deferred_step *step = &walk->deferred[--walk->deferred_count];
        for (uint32_t left = step->rule->changed & ~done; left; left &= left - 1)
            restore(walk, step, __builtin_ctz(left));
        done |= step->rule->changed;
    }
    if (walk->state.site.is_return && walk->arch->link_register != NO_REGISTER)
        walk->state.known &= ~(1U << walk->arch->link_register);
}

/* Brings one register up to date. False if it is unknown or was saved too far back. */
static bool restore_one(struct walk *walk, size_t deferred_count, unsigned number)
{
    for (size_t i = deferred_count; i--;) {
        if (walk->deferred[i].rule->changed >> number & 1) {
            restore(walk, &walk->deferred[i], number);
            break;
        }
        if (deferred_count - i == MAX_LOOK_BACK)
            return false;
    }
    return walk->state.known >> number & 1;
}

/* Inlined for each word size. Little lies between one return address and the next but the hash. */
static inline __attribute__((always_inline)) void
walk_plain(struct walk *walk, const struct memory_region *stack, unsigned word_size)
{
    const struct rule_slots slots = rule_table_slots(&walk->code.binary->rules);
    const struct code_range code = walk->code;
    const uint64_t mode_mask = word_size == 4 ? walk->arch->mode_mask : 0;
    const uint64_t address_mask = walk->address_mask & ~mode_mask;
    const uint64_t return_key = question_key(ASK_RULE, (struct code_site){code.bias, true, false});
    const struct memory_region memory = *stack;
    uint64_t *const sp = &walk->state.value[walk->arch->sp];
    uint64_t key = question_key(ASK_RULE, site_moved(walk->state.site, code.bias));
    uint64_t inside = code_site_inside(walk->state.site), value = 0, frame = *sp;
    size_t count = walk->count, deferred = walk->deferred_count;

    while (count < UNWIND_MAX_FRAMES && inside - code.start < code.size) {
        uint32_t stride;
        const struct rule *rule = rule_slots_find(slots, key, &stride);
        if (!rule)
            break;

        uint64_t cfa = frame + rule_stride_to_cfa(stride);
        uint64_t offset = frame - memory.start + rule_stride_to_return_address(stride);
        if (G_UNLIKELY(!stride)) {
            *sp = frame;
            if (!rule->is_plain || !restore_one(walk, deferred, rule->cfa.base))
                break;
            cfa = walk->state.value[rule->cfa.base] + rule->cfa.offset;
            offset = cfa + rule->pc.offset - memory.start;
            /* Registers saved below sp may have been popped, which walk_step() sorts out. */
            if (cfa <= frame || cfa + rule->lowest < frame)
                break;
        }
        if (offset > memory.size - word_size)
            break;
        __builtin_prefetch(memory.bytes + offset + PREFETCH_BYTES);
        memcpy(&value, memory.bytes + offset, word_size);

        walk->frames[count++] = (struct frame){code.owner, inside + code.bias};
        walk->deferred[deferred++] = (struct deferred_step){rule, cfa};
        key = return_key +
              question_key(0, (struct code_site){value & address_mask, false, value & mode_mask});
        inside = (value & address_mask) - 1;
        frame = cfa;
    }
    if (count > walk->count) {
        walk->state.site = walk_return_site(walk, value);
        walk->state.frameless = false;
    }
    walk->count = count;
    walk->deferred_count = deferred;
    walk->longest_run = MAX(walk->longest_run, deferred);
    *sp = frame;
}

/* Returns whether it got anywhere. */
static __attribute__((noinline)) bool try_plain(struct walk *walk)
{
    size_t before = walk->count;
    const struct memory_region *stack =
        target_region(walk->input, walk->state.value[walk->arch->sp]);
    if (walk->code.kind != CODE_BINARY || !stack || stack->size < sizeof(uint64_t))
        return false;
    if (walk->arch->word_size == 8)
        walk_plain(walk, stack, 8);
    else
        walk_plain(walk, stack, 4);
    return walk->count > before;
}

/* The last frame of nearly every stack needs no registers, so it is worth a test of its own. */
static bool is_known_root(const struct walk *walk)
{
    if (walk->code.kind != CODE_BINARY)
        return false;
    uint64_t key = question_key(ASK_RULE, site_moved(walk->state.site, walk->code.bias));
    const struct rule *rule = rule_table_find(&walk->code.binary->rules, key);
    return rule && rule->kind == RULE_ROOT;
}

/*
 * Another CPU has written the stack, and each read depends on the one before. But the outer frames
 * mostly lie where they did in the last sample.
 */
static void prefetch_stack(struct walk *walk, const struct memory_region *stack)
{
    for (size_t at = 0; at < MIN(stack->size, PREFETCH_BYTES); at += CACHE_LINE_BYTES)
        __builtin_prefetch(stack->bytes + at);
    for (size_t i = 0; i < walk->longest_run; i++) {
        uint64_t at = walk->deferred[i].cfa - 1 - stack->start;
        if (at < stack->size)
            __builtin_prefetch(stack->bytes + at);
    }
    walk->longest_run = 0;
}

void walk_reset(struct walk *walk)
{
    const struct registers *registers = &walk->input->registers;
    walk->state.site =
        (struct code_site){registers->pc & ~(uint64_t)walk->arch->mode_mask, false, false};
    walk->state.frameless = false;
    walk->state.known = registers->known;
    memcpy(walk->state.value, registers->value, walk->arch->register_count * sizeof(uint64_t));
    walk->count = walk->deferred_count = walk->descents = 0;
    walk->jit_frames = walk->read_count = 0;
    walk->code.size = 0;

    if (walk->input->region_count)
        prefetch_stack(walk, walk->input->regions);
}

void walk_run(struct walk *walk)
{
    bool fast = !walk->careful && !walk->report;
    for (;;) {
        uint64_t address = code_site_inside(walk->state.site);
        if (address - walk->code.start >= walk->code.size)
            walk_locate(walk, address, &walk->code);
        if (walk->needs_load)
            return;
        if (fast && try_plain(walk) &&
            code_site_inside(walk->state.site) - walk->code.start >= walk->code.size)
            continue;
        if (!is_known_root(walk))
            restore_all(walk);
        if (!walk_step(walk))
            return;
    }
}
