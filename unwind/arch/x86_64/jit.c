/*
 * JIT code is walked by frame pointers. In a prologue, an epilogue or a stub, rbp is still or again
 * the caller's, and following it would skip that caller unnoticed. The code around pc shows these
 * cases; without it they can only be suspected, and the walk stops.
 */
#include <glib.h>
#include <stdlib.h>

#include "unwind/arch/x86_64/machine.h"
#include "unwind/arch/x86_64/x86_64.h"
#include "unwind/target.h"

#define MAX_INSTRUCTIONS 48
#define MAX_FORKS 8
#define MAX_FUNCTION_BYTES (64 * 1024)
#define MAX_ARGUMENT_BYTES 96
#define INTERPRETER_BYTES (128 * 1024)
#define MAX_LOCALS_BYTES 2048
#define MAX_FRAME_BYTES (1 << 20)

static bool holds_code_address(const struct unwind_input *input, uint64_t slot)
{
    uint64_t value;
    return target_read_word(input, slot, 8, &value) && target_mapping(input, value);
}

/* Whether `slot` is where a callee of the frame pointer's owner has pushed it. */
static bool holds_frame_record(const struct jit_frame *frame, uint64_t slot)
{
    uint64_t value;
    return target_read_word(frame->input, slot, 8, &value) && value == frame->fp &&
           holds_code_address(frame->input, slot + 8);
}

static enum jit_finding record_rule(unsigned base, int32_t cfa_offset, struct rule *rule)
{
    *rule = RULE_INIT(RULE_CALL, SOURCE_FRAME_POINTER);
    rule->cfa = location_value(base, cfa_offset);
    rule->pc = location_memory(BASE_CFA, -8);
    if (cfa_offset > 8)
        rule->registers[RBP] = location_memory(BASE_CFA, -16);
    return JIT_PLAUSIBLE;
}

/*
 * Code that leaves rbp alone runs with its caller's, and following that would skip all such frames.
 * An interpreter gives this away by noting its own sp and its caller's in its frame: if a frame
 * record lies just under that sp, the call is in progress, and not to the frame that we have come
 * from.
 */
static bool is_left_from_interpreter(const struct jit_frame *frame)
{
    uint64_t noted_sp, callers_sp, resumes_at;
    if (!target_read_word(frame->input, frame->fp - 8, 8, &callers_sp) ||
        callers_sp - (frame->fp + 16) > MAX_LOCALS_BYTES ||
        !target_read_word(frame->input, frame->fp - 16, 8, &noted_sp) ||
        noted_sp - frame->sp > frame->fp - frame->sp)
        return false;
    for (uint64_t below = 16; below <= MAX_ARGUMENT_BYTES && noted_sp - below >= frame->sp;
         below += 8)
        if (holds_frame_record(frame, noted_sp - below) &&
            target_read_word(frame->input, noted_sp - below + 8, 8, &resumes_at))
            return resumes_at - frame->site.address + INTERPRETER_BYTES > 2 * INTERPRETER_BYTES;
    return false;
}

static enum jit_finding frame_pointer_rule(const struct jit_frame *frame, struct rule *rule)
{
    if (!frame->fp_known)
        return JIT_UNSURE;
    if (frame->fp % 8 || frame->fp - frame->sp > MAX_FRAME_BYTES || is_left_from_interpreter(frame))
        return JIT_STRAY;
    record_rule(RBP, 16, rule);
    for (unsigned i = 0; i < X86_REGISTERS; i++)
        if (i != RSP && i != RBP)
            rule->registers[i] = location_unknown();
    return JIT_PLAUSIBLE;
}

/* How a path through the copied code ends. */
enum ending {
    ENDS_NOWHERE = 0, /* it joins another path, or jumps within the function */
    ENDS_IN_RETURN = 1 << 0,
    ENDS_IN_DISPATCH = 1 << 1,
    ENDS_IN_FRAME = 1 << 2, /* with what seldom goes without one: a call or a trap */
    ENDS_IN_DOUBT = 1 << 3,
    ENDS_PAST_COPY = 1 << 4,
};

struct path {
    struct machine machine;
    uint64_t address;
    bool uses_frame;
};

struct survey {
    const struct jit_frame *frame;
    const struct memory_region *code;
    uint64_t visited[MAX_INSTRUCTIONS];
    size_t visited_count, fork_count;
    bool loops; /* around pc */
    struct path forks[MAX_FORKS];
};

static bool is_copied(const struct memory_region *code, uint64_t address)
{
    return address - code->start < code->size;
}

static bool was_visited(const struct survey *survey, uint64_t address)
{
    for (size_t i = 0; i < survey->visited_count; i++)
        if (survey->visited[i] == address)
            return true;
    return false;
}

/* V8's baseline code has a routine of the runtime make its frame. */
static enum ending judge_call(const struct survey *survey, uint64_t target)
{
    const struct mapping *callee = target_mapping(survey->frame->input, target);
    return callee && callee->kind == MAPPING_FILE ? ENDS_IN_DOUBT : ENDS_IN_FRAME;
}

/* Executes straight ahead, and leaves the other side of each branch for later. */
static enum ending follow(struct survey *survey, struct path *path)
{
    const struct memory_region *code = survey->code;
    while (!was_visited(survey, path->address)) {
        if (!is_copied(code, path->address) || survey->visited_count == MAX_INSTRUCTIONS)
            return ENDS_PAST_COPY;
        survey->visited[survey->visited_count++] = path->address;
        size_t offset = path->address - code->start, left = code->size - offset;
        struct instruction next = instruction_decode(code->bytes + offset, left);
        uint64_t target = instruction_target(&next, path->address);
        path->uses_frame |= next.uses_frame;
        path->address += next.length;

        if (next.operation == OP_RETURN)
            return ENDS_IN_RETURN;
        if (instruction_jumps_unseen(&next))
            return ENDS_IN_DISPATCH;
        if (next.operation == OP_CALL)
            return judge_call(survey, target);
        /* An instruction that the end of the copy cuts short decodes as a trap. */
        if (next.operation == OP_TRAP || next.operation == OP_CALL_INDIRECT)
            return next.operation == OP_TRAP && left < X86_MAX_LENGTH ? ENDS_PAST_COPY
                                                                      : ENDS_IN_FRAME;
        /* A far jump may be a tail call. */
        if (next.operation == OP_JUMP && !is_copied(code, target))
            return llabs(next.offset) > MAX_FUNCTION_BYTES ? ENDS_IN_DOUBT : ENDS_NOWHERE;

        machine_execute(&path->machine, &next);
        survey->loops |= next.operation >= OP_BRANCH && target <= survey->frame->site.address;
        if (next.operation == OP_JUMP) {
            path->address = target;
        } else if (next.operation == OP_BRANCH && is_copied(code, target) &&
                   survey->fork_count < MAX_FORKS) {
            survey->forks[survey->fork_count] = *path;
            survey->forks[survey->fork_count++].address = target;
        }
    }
    return ENDS_NOWHERE;
}

/* Follows one path after another, until one shows a return, a prologue or the use of a frame. */
static enum jit_finding rule_from_code(const struct jit_frame *frame,
                                       const struct memory_region *code, struct rule *rule)
{
    struct origins origins;
    struct survey survey = {.frame = frame, .code = code};
    struct path path = {.address = frame->site.address};
    machine_init(&path.machine, &origins);

    unsigned endings = 0;
    for (;; path = survey.forks[--survey.fork_count]) {
        endings |= follow(&survey, &path);
        struct value fp = path.machine.registers[RBP];
        if (endings & ENDS_IN_RETURN)
            return machine_rule_at_start(&path.machine, rule) ? JIT_PLAUSIBLE : JIT_UNSURE;
        if (fp.origin == RSP) {
            /* A prologue: leave the frame that it makes. */
            machine_execute(&path.machine,
                            &(struct instruction){.operation = OP_LEAVE, .reg = RBP, .base = RBP});
            return machine_rule_at_start(&path.machine, rule) ? JIT_PLAUSIBLE : JIT_UNSURE;
        }
        if (path.uses_frame || !value_equal(fp, initial_value(RBP)))
            return frame_pointer_rule(frame, rule);
        if (!survey.fork_count)
            break;
    }

    if (!holds_code_address(frame->input, frame->sp))
        return frame_pointer_rule(frame, rule);
    /* A stub that only dispatches has no frame. */
    if (endings & ENDS_IN_DISPATCH)
        return record_rule(RSP, 8, rule);
    /* A prologue may start beyond the copy. */
    bool in_doubt = endings & ENDS_IN_DOUBT || (endings == ENDS_PAST_COPY && !survey.loops);
    return in_doubt ? JIT_UNSURE : frame_pointer_rule(frame, rule);
}

enum jit_finding x86_jit_rule(const struct jit_frame *frame, struct rule *rule)
{
    if (frame->frameless)
        return record_rule(RSP, 8, rule);
    if (frame->site.is_return)
        return frame_pointer_rule(frame, rule);
    const struct memory_region *code = target_region(frame->input, frame->site.address);
    if (code)
        return rule_from_code(frame, code, rule);
    if (frame->fp_known && holds_frame_record(frame, frame->sp))
        return record_rule(RSP, 16, rule);
    return holds_code_address(frame->input, frame->sp) ? JIT_UNSURE
                                                       : frame_pointer_rule(frame, rule);
}
