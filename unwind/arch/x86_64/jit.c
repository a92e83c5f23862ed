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

#define MAX_INSTRUCTIONS 32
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

static bool record_rule(unsigned base, int32_t cfa_offset, struct rule *rule)
{
    *rule = RULE_INIT(RULE_CALL, SOURCE_FRAME_POINTER);
    rule->cfa = location_value(base, cfa_offset);
    rule->pc = location_memory(BASE_CFA, -8);
    if (cfa_offset > 8)
        rule->registers[RBP] = location_memory(BASE_CFA, -16);
    return true;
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

static bool frame_pointer_rule(const struct jit_frame *frame, struct rule *rule)
{
    if (!frame->fp_known)
        return false;
    if (frame->fp % 8 || frame->fp - frame->sp > MAX_FRAME_BYTES ||
        is_left_from_interpreter(frame)) {
        *rule = RULE_INIT(RULE_NONE, SOURCE_FRAME_POINTER);
        return true;
    }
    record_rule(RBP, 16, rule);
    for (unsigned i = 0; i < X86_REGISTERS; i++)
        if (i != RSP && i != RBP)
            rule->registers[i] = location_unknown();
    return true;
}

struct run {
    struct machine machine;
    struct instruction last; /* not executed */
    uint64_t target;         /* of `last`, if that is a direct call or jump */
    bool uses_frame, loops;
};

static bool is_copied(const struct memory_region *code, uint64_t address)
{
    return address - code->start < code->size;
}

static bool has_touched_frame(const struct run *run)
{
    return run->uses_frame || !value_equal(run->machine.registers[RBP], initial_value(RBP));
}

static bool leaves_question_open(const struct memory_region *code, const struct run *run)
{
    if (instruction_is_call(&run->last))
        return !has_touched_frame(run);
    return run->last.operation == OP_JUMP && !is_copied(code, run->target);
}

/*
 * Executes straight ahead from pc, up to a call or as far as there is code. A jump out of sight
 * shows nothing, nor does a call that may be skipped, so a branch around either is taken instead.
 * V8 has the first before a prologue, and the second for write barriers in code with no frame.
 */
static void run_ahead(const struct memory_region *code, uint64_t address, struct run *run)
{
    struct machine at_branch;
    uint64_t branch_target = 0;
    for (unsigned i = 0; i < MAX_INSTRUCTIONS && is_copied(code, address); i++) {
        size_t offset = address - code->start;
        struct instruction next = instruction_decode(code->bytes + offset, code->size - offset);
        /* An instruction that the end of the copy cuts short decodes as a trap. */
        if (next.operation == OP_TRAP && code->size - offset < X86_MAX_LENGTH)
            return;
        run->last = next;
        run->uses_frame |= run->last.uses_frame;
        uint64_t target = run->target = instruction_target(&run->last, address);
        address += run->last.length;
        run->loops |= (run->last.operation == OP_BRANCH || run->last.operation == OP_JUMP) &&
                      target < address;
        if (branch_target >= address && leaves_question_open(code, run)) {
            run->machine = at_branch;
            address = branch_target;
            branch_target = 0;
            continue;
        }
        if (instruction_is_call(&run->last) || run->last.operation > OP_JUMP)
            return;
        machine_execute(&run->machine, &run->last);

        if (run->last.operation == OP_BRANCH && target > address && is_copied(code, target)) {
            at_branch = run->machine;
            branch_target = target;
        } else if (run->last.operation == OP_JUMP) {
            address = target;
            branch_target = 0;
        }
    }
}

/* Whether a run that has not touched the frame leaves it open that there is none. */
static bool may_lack_frame(const struct jit_frame *frame, const struct run *run)
{
    /* V8's baseline code has a routine of the runtime make its frame. */
    if (run->last.operation == OP_CALL) {
        const struct mapping *callee = target_mapping(frame->input, run->target);
        return callee && callee->kind == MAPPING_FILE;
    }
    /* A tail call. */
    if (run->last.operation == OP_JUMP)
        return llabs(run->last.offset) > MAX_FUNCTION_BYTES;
    /* A prologue that starts beyond the copy. */
    return run->last.operation != OP_CALL_INDIRECT && run->last.operation != OP_TRAP && !run->loops;
}

static bool rule_from_code(const struct jit_frame *frame, const struct memory_region *code,
                           struct rule *rule)
{
    struct origins origins;
    struct run run = {0};
    machine_init(&run.machine, &origins);
    run_ahead(code, frame->site.address, &run);

    if (run.last.operation != OP_RETURN && run.machine.registers[RBP].origin == RSP) {
        /* A prologue: leave the frame that it makes. */
        machine_execute(&run.machine,
                        &(struct instruction){.operation = OP_LEAVE, .reg = RBP, .base = RBP});
        return machine_rule_at_start(&run.machine, rule);
    }
    if (run.last.operation == OP_RETURN)
        return machine_rule_at_start(&run.machine, rule);
    if (!has_touched_frame(&run) && holds_code_address(frame->input, frame->sp)) {
        /* A stub that only dispatches has no frame. */
        if (instruction_jumps_unseen(&run.last))
            return record_rule(RSP, 8, rule);
        if (may_lack_frame(frame, &run))
            return false;
    }
    return frame_pointer_rule(frame, rule);
}

bool x86_jit_rule(const struct jit_frame *frame, struct rule *rule)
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
    return !holds_code_address(frame->input, frame->sp) && frame_pointer_rule(frame, rule);
}
