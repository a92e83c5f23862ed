/*
 * Single-steps an aarch64 or 32-bit Arm program, and has the judge unwind at every instruction.
 * It recognises calls by itself, so that the unwinder's decoders are no part of the truth.
 */
#include <elf.h>
#include <err.h>
#include <signal.h>

#include "tests/oracle/arm/emulator.h"
#include "tests/oracle/judge.h"
#include "unwind/architecture.h"
#include "unwind/target.h"

#define STACK_BYTES (32 * 1024)
#define MAX_STACKS 3

static const struct system_calls {
    unsigned number_register;
    uint64_t exit, clone, sigaction, sigreturn, rt_sigreturn;
} arm_calls = {7, 1, 120, 174, 119, 173}, aarch64_calls = {8, 93, 220, 134, 139, 139};

static gboolean from_entry, follow_thread;
static int signal_every;

static struct emulator emulator;
static const struct architecture *arch;
static struct space *space;
static struct judge_thread *thread;
static uint64_t handlers[NSIG];
static uint64_t trampoline; /* QEMU's, for handlers that bring none */

static uint64_t without_mode(uint64_t address)
{
    return address & ~(uint64_t)arch->mode_mask;
}

/* Where a function that has just been entered will return to. */
static struct shadow_frame return_frame(bool called)
{
    const uint64_t *value = emulator.registers.value;

    return (struct shadow_frame){without_mode(value[arch->link_register]), value[arch->sp], called};
}

/* The kernel keeps that trampoline in the vDSO, an ELF image with no tables. */
static void add_vdso(void)
{
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segment;
        uint8_t code[16];
    } image = {
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, 1},
                   .e_type = ET_DYN,
                   .e_machine = EM_AARCH64,
                   .e_version = EV_CURRENT,
                   .e_phoff = sizeof image.header,
                   .e_phentsize = sizeof image.segment,
                   .e_phnum = 1},
        .segment = {.p_type = PT_LOAD, .p_flags = PF_X, .p_filesz = sizeof image},
    };
    uint64_t start = trampoline - sizeof image.header - sizeof image.segment;

    emulator_read(&emulator, trampoline, image.code, sizeof image.code);
    space_add(space, start, start + sizeof image, 0,
              dso_cache_add_image(space->cache, "[vdso]", &image, sizeof image));
}

static void examine(void)
{
    static uint8_t stacks[MAX_STACKS][STACK_BYTES];
    const GArray *frames = thread->shadow->frames;
    struct memory_region regions[MAX_STACKS];
    struct unwind_input input = {.arch = arch->id,
                                 .registers = emulator.registers,
                                 .regions = regions,
                                 .space = &space->view};
    uint64_t sp = emulator.registers.value[arch->sp];

    for (guint outer = frames->len; input.region_count < MAX_STACKS;) {
        uint8_t *bytes = stacks[input.region_count];

        if (!target_region(&input, sp))
            regions[input.region_count++] =
                (struct memory_region){sp, emulator_read(&emulator, sp, bytes, STACK_BYTES), bytes};
        if (outer-- == 0)
            break;
        sp = g_array_index(frames, struct shadow_frame, outer).sp;
    }
    if (!target_mapping(&input, input.registers.pc) ||
        (trampoline && !target_mapping(&input, trampoline))) {
        emulator_read_space(&emulator, space);
        if (trampoline && !target_mapping(&input, trampoline))
            add_vdso();
    }
    judge_instruction(thread, &input);
}

static void enter_handler(int gdb_signal)
{
    int number = gdb_signal == GDB_SIGURG    ? SIGURG
                 : gdb_signal == GDB_SIGUSR1 ? SIGUSR1
                 : gdb_signal == GDB_SIGUSR2 ? SIGUSR2
                                             : 0;
    if (!handlers[number])
        errx(1, "the program died of gdb's signal %d", gdb_signal);

    shadow_push(thread->shadow, (struct shadow_frame){.pc = emulator.registers.pc,
                                                      .sp = emulator.registers.value[arch->sp]});
    emulator_run_to(&emulator, handlers[number], gdb_signal);
    shadow_push(thread->shadow, return_frame(false));
    trampoline = return_frame(false).pc;
}

/* glibc follows clone's svc with a comparison and a branch that only the child takes. */
static void follow_child(uint64_t next)
{
    uint64_t branch = next + (emulator.thumb ? 2 : 4);
    uint32_t word = emulator_read_word(&emulator, branch);
    struct judge *judge = thread->judge;

    emulator_run_to(&emulator,
                    emulator.thumb ? branch + 4 + (word & 0xff) * UINT64_C(2)
                                   : branch + (word >> 5 & 0xff) * UINT64_C(4),
                    0);
    judge_thread_free(thread);
    thread = judge_thread_new(judge);
}

/* A step over svc would run the next instruction too, so this stops by a breakpoint. */
static void run_system_call(uint64_t next)
{
    const struct system_calls *calls = arch->id == ARCH_ARM ? &arm_calls : &aarch64_calls;
    const uint64_t *value = emulator.registers.value;
    uint64_t number = value[calls->number_register];
    GArray *frames = thread->shadow->frames;

    if (number == calls->sigaction && value[0] < NSIG && value[1])
        handlers[value[0]] = without_mode(emulator_read_word(&emulator, value[1]));
    if (number == calls->sigreturn || number == calls->rt_sigreturn) {
        next = g_array_index(frames, struct shadow_frame, frames->len - 1).pc;
        g_array_set_size(frames, frames->len - 1);
    }

    /* The stub serves one thread at a time, and a child would inherit a breakpoint. */
    if (number == calls->exit)
        emulator.signal = 0;
    else if (number == calls->clone && follow_thread)
        follow_child(next);
    else if (number == calls->clone)
        emulator_step(&emulator);
    else
        emulator_run_to(&emulator, next, 0);
}

static bool is_call(uint32_t word)
{
    if (arch->id == ARCH_AARCH64)
        return word >> 26 == 0x25 || (word & 0xfeff0000) == 0xd63f0000;
    if (emulator.thumb)
        return (word & 0xc000f800) == 0xc000f000 || (word & 0xff87) == 0x4780;
    return (word >> 24 & 0xf) == 0xb || word >> 25 == 0x7d || (word & 0x0ffffff0) == 0x012fff30;
}

static bool is_direct_branch(uint32_t word)
{
    if (arch->id == ARCH_AARCH64)
        return (word >> 26 & 7) == 5 && word >> 25 != 0x6b;
    if (emulator.thumb)
        return (word & 0xf000) == 0xd000 || (word & 0xf800) == 0xe000 ||
               (word & 0xf500) == 0xb100 || (word & 0x8000f800) == 0x8000f000;
    return (word >> 25 & 7) == 5;
}

static bool is_system_call(uint32_t word)
{
    if (emulator.thumb)
        return (word & 0xffff) == 0xdf00;
    return word == (arch->id == ARCH_AARCH64 ? 0xd4000001 : 0xef000000);
}

/* On aarch64 any stop makes an exclusive store fail, so its loop runs through to the end. */
static bool run_exclusive_loop(uint32_t word)
{
    uint64_t store = emulator.registers.pc;

    if (arch->id != ARCH_AARCH64 || (word & 0x3fc00000) != 0x08400000)
        return false;
    while ((emulator_read_word(&emulator, store) & 0x3fc00000) != 0x08000000)
        store += 4;
    emulator_run_to(&emulator, store + 8, 0);
    return true;
}

static void run_instruction(void)
{
    uint32_t word = emulator_read_word(&emulator, emulator.registers.pc);
    uint64_t next = emulator.registers.pc + (emulator.thumb && (word & 0xffff) < 0xe800 ? 2 : 4);
    bool calls = is_call(word), is_direct = is_direct_branch(word);

    if (is_system_call(word)) {
        run_system_call(next);
        return;
    }
    if (run_exclusive_loop(word))
        return;
    emulator_step(&emulator);
    if (calls && emulator.registers.pc != next)
        shadow_push(thread->shadow, return_frame(true));
    else if (!is_direct && emulator.registers.pc != next)
        shadow_jump(thread->shadow, emulator.registers.pc, emulator.registers.value[arch->sp],
                    return_frame(false));
}

/* The auxiliary vector follows the arguments and the environment, which each end with 0. */
static void run_to_entry(void)
{
    uint64_t at = emulator.registers.value[arch->sp], size = arch->word_size;

    for (int lists = 2; lists; at += size)
        lists -= emulator_read_word(&emulator, at) == 0;
    while (emulator_read_word(&emulator, at) != AT_ENTRY)
        at += 2 * size;

    uint64_t entry = without_mode(emulator_read_word(&emulator, at + size));
    if (entry != emulator.registers.pc)
        emulator_run_to(&emulator, entry, 0);
}

static void trace(void)
{
    while (emulator.signal) {
        if (emulator.signal != GDB_SIGTRAP) {
            enter_handler(emulator.signal);
            continue;
        }
        examine();
        if (signal_every && handlers[SIGURG] && thread->steps % signal_every == 0)
            enter_handler(GDB_SIGURG);
        else
            run_instruction();
    }
}

int main(int argc, char **argv)
{
    const GOptionEntry options[] = {
        {"from-entry", 0, 0, G_OPTION_ARG_NONE, &from_entry, "Skip the dynamic linker", NULL},
        {"follow-thread", 0, 0, G_OPTION_ARG_NONE, &follow_thread, "End with the first new thread",
         NULL},
        {"signal-every", 0, 0, G_OPTION_ARG_INT, &signal_every, "Send SIGURG every N steps", "N"},
        {0},
    };
    g_autoptr(GOptionContext) context =
        g_option_context_new("arm64|armhf [QEMU_OPTION...] PROGRAM [ARG...]");
    g_option_context_add_main_entries(context, options, NULL);
    g_option_context_set_strict_posix(context, TRUE);
    if (!g_option_context_parse(context, &argc, &argv, NULL) || argc < 3)
        errx(2, "see --help");

    struct dso_cache *cache = dso_cache_new(SIZE_MAX);
    struct judge *judge = judge_new(cache, false);
    arch = g_str_equal(argv[1], "arm64") ? &architecture_aarch64 : &architecture_arm;
    space = space_new(cache);
    thread = judge_thread_new(judge);
    emulator_start(&emulator, arch->id, argv + 2);
    if (from_entry)
        run_to_entry();
    trace();
    emulator_end(&emulator);
    judge_thread_free(thread);
    judge_print(judge, stdout);
    judge_free(judge);
    space_free(space);
    dso_cache_free(cache);
    return emulator.status;
}
