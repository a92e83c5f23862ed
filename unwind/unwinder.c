/*
 * A first pass trusts the tables. If it does not reach a root, a careful pass checks every step,
 * so that a broken stack ends at its last true frame, and gets past tables that are wrong.
 */
#include "unwind/unwinder.h"

#include "unwind/walk.h"

struct unwinder {
    struct dso_cache *cache;
    struct dso_reader reader;
    struct walk walk;
};

static const struct {
    const char *name, *remedy;
} verdicts[VERDICT_COUNT] = {
    [VERDICT_WHOLE] = {"whole", "Nothing: the stack reached its root."},
    [VERDICT_STACK_CUT] = {"stack-cut", "The sample holds only part of the stack. Run with the "
                                        "privilege to load BPF, which copies the rest."},
    [VERDICT_TOO_DEEP] = {"too-deep", "The stack has over 4,096 frames, or more in the kernel than "
                                      "kernel.perf_event_max_stack; the innermost are kept."},
    [VERDICT_UNMAPPED] = {"unmapped", "An address lies in no known executable mapping. Either "
                                      "process events were lost, or the program moved its code or "
                                      "overwrote its stack."},
    [VERDICT_NO_FILE] = {"no-file", "The binary could not be read, changed after it was mapped, or "
                                    "is set aside (see profctl status). "
                                    "Make it readable, or give a recording its --sysroot."},
    [VERDICT_NO_RULE] = {"no-rule", "The code has no unwind tables, and its instructions do not "
                                    "show where it returns to. Build it with "
                                    "-fasynchronous-unwind-tables, or install its debug file."},
    [VERDICT_BAD_FRAME] = {"bad-frame", "The unwind tables lead to something that is no return "
                                        "address. Correct the function's CFI directives."},
    [VERDICT_NO_REGISTER] = {"no-register", "The rule needs a register that the sample lacks or a "
                                            "callee has lost. Sample user mode only, with :u."},
    [VERDICT_JIT] = {"jit", "JIT code has no usable frame pointer here. Turn frame pointers on "
                            "(-XX:+PreserveFramePointer for Java), and run with the privilege to "
                            "load BPF, which copies the code around the sample."},
    [VERDICT_SKEWED] = {"skewed",
                        "A precise event's address is older than its stack, and no single "
                        "repair fits. Drop :p, or run with the privilege to load BPF."},
    [VERDICT_UNSUPPORTED_ARCH] = {"unsupported-arch",
                                  "Only x86-64, aarch64 and 32-bit Arm programs can be unwound."},
};

const char *verdict_name(enum verdict verdict)
{
    return verdicts[verdict].name;
}

const char *verdict_remedy(enum verdict verdict)
{
    return verdicts[verdict].remedy;
}

struct unwinder *unwinder_new(struct dso_cache *cache)
{
    struct unwinder *unwinder = g_new0(struct unwinder, 1);
    unwinder->cache = cache;
    dso_cache_add_reader(cache, &unwinder->reader);
    return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
    if (unwinder)
        dso_cache_remove_reader(unwinder->cache, &unwinder->reader);
    g_free(unwinder);
}

void unwinder_enter(struct unwinder *unwinder)
{
    dso_cache_enter(unwinder->cache, &unwinder->reader);
    unwinder->walk.epoch = unwinder->reader.epoch;
}

void unwinder_leave(struct unwinder *unwinder)
{
    unwinder->reader.epoch = 0;
}

/* A stack that ran out at a true return address would do the same again. */
static bool deserves_careful_pass(struct walk *walk)
{
    if (walk->needs_load || walk->verdict == VERDICT_WHOLE)
        return false;
    if (walk->verdict != VERDICT_STACK_CUT && walk->verdict != VERDICT_TOO_DEEP)
        return true;
    return !walk->state.site.is_return || walk_landing(walk, walk->state.site) != LANDING_GOOD;
}

static void run_pass(struct walk *walk, bool careful)
{
    walk->careful = careful;
    walk_reset(walk);
    walk_run(walk);
}

static void run_passes(struct walk *walk, unwind_step_fn *report)
{
    run_pass(walk, false);
    if (deserves_careful_pass(walk))
        run_pass(walk, true);
    walk->report = report;
    if (report && !walk->needs_load)
        run_pass(walk, walk->careful);
    if (walk->verdict == VERDICT_JIT && !walk->needs_load && walk->jit_frames == 1 &&
        walk->arch->find_callees)
        walk_out_of_jit(walk);
}

static bool starts_in_jit(struct walk *walk)
{
    struct code_range code;
    walk_locate(walk, walk->input->registers.pc, &code);
    return code.kind == CODE_JIT;
}

void unwinder_trace(struct unwinder *unwinder, const struct unwind_input *input,
                    struct unwind_result *result, unwind_step_fn *report, void *context)
{
    struct walk *walk = &unwinder->walk;
    const struct architecture *arch = architecture_by_id(input->arch);
    if (!arch || !(input->registers.known >> arch->sp & 1)) {
        *result = (struct unwind_result){.frames = walk->frames,
                                         .verdict =
                                             arch ? VERDICT_NO_REGISTER : VERDICT_UNSUPPORTED_ARCH};
        return;
    }
    walk->input = input;
    walk->arch = arch;
    walk->address_mask = arch->address_mask ? arch->address_mask(input) : UINT64_MAX;
    walk->needs_load = NULL;
    walk->report = NULL;

    walk->report_context = context;

    bool skewed = input->skewed && !input->in_kernel && arch->find_successors;
    if (!skewed || !walk_skewed(walk, report))
        run_passes(walk, report);
    /* In JIT code there is no telling whether a frame has been made or left meanwhile. */
    if (skewed && walk->verdict == VERDICT_WHOLE && starts_in_jit(walk))
        walk->verdict = VERDICT_SKEWED;
    *result = (struct unwind_result){walk->frames, walk->count, walk->verdict, walk->jit_frames > 0,
                                     walk->needs_load};
}

void unwinder_walk(struct unwinder *unwinder, const struct unwind_input *input,
                   struct unwind_result *result)
{
    unwinder_trace(unwinder, input, result, NULL, NULL);
}
