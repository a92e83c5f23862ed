/* Single-steps an x86-64 program with ptrace, and has the judge unwind at every instruction. */
#include <Zydis/Zydis.h>
#include <elf.h>
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/oracle/judge.h"
#include "unwind/target.h"

#define STACK_BYTES (48 * 1024)
#define RED_ZONE_BYTES 128
#define CODE_BYTES 64

enum effect {
    EFFECT_NONE,
    EFFECT_CALL,
    EFFECT_JUMP
};

struct thread {
    pid_t tid;
    struct judge_thread *judged;
    enum effect effect; /* of the instruction being stepped */
    bool signalled;
};

static gboolean from_entry, skew, bare;
static int signal_every;
static struct judge *judge;
static struct space *space;

static size_t read_memory(pid_t tid, uint64_t address, void *buffer, size_t size)
{
    struct iovec local = {buffer, size}, remote = {(void *)address, size};
    ssize_t count = process_vm_readv(tid, &local, 1, &remote, 1, 0);
    return MAX(count, 0);
}

static uint64_t read_word(pid_t tid, uint64_t address)
{
    uint64_t word = 0;
    read_memory(tid, address, &word, sizeof(word));
    return word;
}

static enum effect effect_of(const struct memory_region *code, const struct user_regs_struct *regs)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeInstruction(&decoder, NULL, code->bytes, code->size, &instruction)))
        return EFFECT_NONE;
    if (instruction.mnemonic == ZYDIS_MNEMONIC_CALL)
        return EFFECT_CALL;
    bool sigreturn =
        instruction.mnemonic == ZYDIS_MNEMONIC_SYSCALL && regs->rax == SYS_rt_sigreturn;
    bool indirect =
        instruction.mnemonic == ZYDIS_MNEMONIC_JMP && !instruction.raw.imm[0].is_relative;
    return instruction.mnemonic == ZYDIS_MNEMONIC_RET || sigreturn || indirect ? EFFECT_JUMP
                                                                               : EFFECT_NONE;
}

static void update_shadow(struct thread *thread, const struct user_regs_struct *regs)
{
    struct shadow *shadow = thread->judged->shadow;
    struct shadow_frame top = {.pc = read_word(thread->tid, regs->rsp), .sp = regs->rsp + 8};
    /* A handler's third argument is the context, which lies just above its return address. */
    if (thread->signalled && regs->rdx == top.sp) {
        uint64_t saved = regs->rdx + offsetof(ucontext_t, uc_mcontext.gregs);
        shadow_push(shadow,
                    (struct shadow_frame){.pc = read_word(thread->tid, saved + 8 * REG_RIP),
                                          .sp = read_word(thread->tid, saved + 8 * REG_RSP)});
        shadow_push(shadow, top);
    } else if (thread->effect == EFFECT_CALL) {
        top.called = true;
        shadow_push(shadow, top);
    } else if (thread->effect == EFFECT_JUMP) {
        shadow_jump(shadow, regs->rip, regs->rsp, top);
    }
}

static struct memory_region copy(pid_t tid, uint64_t start, uint8_t *buffer, size_t size)
{
    return (struct memory_region){start, read_memory(tid, start, buffer, size), buffer};
}

/* The sp of the innermost frame that is on another stack, or 0. */
static uint64_t other_stack(const struct shadow *shadow, uint64_t sp)
{
    for (guint i = shadow->frames->len; i--;) {
        uint64_t outer = g_array_index(shadow->frames, struct shadow_frame, i).sp;
        if (outer - sp + STACK_BYTES > 3 * STACK_BYTES)
            return outer;
    }
    return 0;
}

static void examine(struct thread *thread)
{
    static uint8_t stack[STACK_BYTES], outer_stack[STACK_BYTES], red_zone[RED_ZONE_BYTES],
        code[CODE_BYTES];
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, thread->tid, NULL, &r))
        return;
    if (thread->effect != EFFECT_NONE || thread->signalled)
        update_shadow(thread, &r);

    struct memory_region regions[4] = {copy(thread->tid, r.rsp, stack, sizeof(stack))};
    struct unwind_input input = {
        .arch = ARCH_X86_64,
        .registers = {r.rip,
                      {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10,
                       r.r11, r.r12, r.r13, r.r14, r.r15},
                      0xffff},
        .regions = regions,
        .region_count = 1,
        .space = &space->view,
    };
    uint64_t outer = other_stack(thread->judged->shadow, r.rsp);
    if (outer)
        regions[input.region_count++] =
            copy(thread->tid, outer - RED_ZONE_BYTES, outer_stack, sizeof(outer_stack));
    struct memory_region at_pc = copy(thread->tid, r.rip, code, sizeof(code));
    if (!bare) {
        regions[input.region_count++] =
            copy(thread->tid, r.rsp - RED_ZONE_BYTES, red_zone, sizeof(red_zone));
        regions[input.region_count++] = at_pc;
    }
    if (!target_mapping(&input, r.rip))
        space_read_process(space, thread->tid);
    judge_instruction(thread->judged, &input);
    thread->effect = effect_of(&at_pc, &r);
}

static void thread_free(gpointer element)
{
    struct thread *thread = element;
    judge_thread_free(thread->judged);
    g_free(thread);
}

static struct thread *thread_of(GHashTable *threads, pid_t tid)
{
    struct thread *thread = g_hash_table_lookup(threads, GINT_TO_POINTER(tid));
    if (!thread) {
        thread = g_new(struct thread, 1);
        *thread = (struct thread){.tid = tid, .judged = judge_thread_new(judge)};
        g_hash_table_insert(threads, GINT_TO_POINTER(tid), thread);
    }
    return thread;
}

/* Leaves out the dynamic linker's start-up, which is the same every time. */
static void run_to_entry(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/auxv", pid), *vector = NULL;
    if (!g_file_get_contents(path, &vector, NULL, NULL))
        errx(1, "cannot read %s", path);
    const Elf64_auxv_t *entry = (const Elf64_auxv_t *)vector;
    while (entry->a_type != AT_ENTRY)
        entry++;
    uint64_t address = entry->a_un.a_val, original = read_word(pid, address);
    ptrace(PTRACE_POKETEXT, pid, address, (original & ~UINT64_C(0xff)) | 0xcc);
    ptrace(PTRACE_CONT, pid, NULL, NULL);
    waitpid(pid, NULL, 0);
    ptrace(PTRACE_POKETEXT, pid, address, original);
    ptrace(PTRACE_POKEUSER, pid, offsetof(struct user, regs.rip), address);
}

static pid_t start(char **command)
{
    /* Each step is two context switches, which are several times cheaper within one CPU. */
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof(here), &here);

    pid_t pid = fork();
    if (!pid) {
        dup2(STDERR_FILENO, STDOUT_FILENO);
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execve(command[0], command, (char *[]){NULL});
        err(1, "%s", command[0]);
    }
    waitpid(pid, NULL, 0);
    if (ptrace(PTRACE_SETOPTIONS, pid, NULL, (long)(PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL)))
        err(1, "cannot trace %s", command[0]);
    if (from_entry)
        run_to_entry(pid);
    return pid;
}

static void resume(struct thread *thread, int status)
{
    int pass = 0;
    if (status >> 16) {
        /* A ptrace event, in the middle of a system call. */
    } else if (WSTOPSIG(status) != SIGTRAP && WSTOPSIG(status) != SIGSTOP) {
        pass = WSTOPSIG(status);
    } else {
        examine(thread);
        /* It is ignored until the program sets a handler. In mid-leap the truth is not settled. */
        if (signal_every && !thread->judged->doubts.length &&
            thread->judged->steps % signal_every == 0)
            pass = SIGURG;
    }
    thread->signalled = pass;
    ptrace(PTRACE_SINGLESTEP, thread->tid, NULL, (long)pass);
}

static int trace(pid_t pid)
{
    g_autoptr(GHashTable) threads = g_hash_table_new_full(NULL, NULL, NULL, thread_free);
    int status = W_STOPCODE(SIGTRAP), result = 1;
    for (pid_t tid = pid; tid > 0; tid = waitpid(-1, &status, __WALL)) {
        if (WIFSTOPPED(status))
            resume(thread_of(threads, tid), status);
        else if (tid == pid)
            result = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    return result;
}

int main(int argc, char **argv)
{
    const GOptionEntry options[] = {
        {"from-entry", 0, 0, G_OPTION_ARG_NONE, &from_entry, "Start at the program's entry point",
         NULL},
        {"signal-every", 0, 0, G_OPTION_ARG_INT, &signal_every, "Send SIGURG every N steps", "N"},
        {"skew", 0, 0, G_OPTION_ARG_NONE, &skew, "Simulate precise events too", NULL},
        {"bare", 0, 0, G_OPTION_ARG_NONE, &bare,
         "Withhold the red zone and the code, as without BPF", NULL},
        {0},
    };
    g_autoptr(GOptionContext) context = g_option_context_new("PROGRAM [ARG...]");
    g_option_context_add_main_entries(context, options, NULL);
    g_option_context_set_strict_posix(context, TRUE);
    if (!g_option_context_parse(context, &argc, &argv, NULL) || argc < 2)
        errx(2, "see --help");

    struct dso_cache *cache = dso_cache_new(SIZE_MAX);
    space = space_new(cache);
    judge = judge_new(cache, skew);
    int status = trace(start(argv + 1));
    judge_print(judge, stdout);
    judge_free(judge);
    space_free(space);
    dso_cache_free(cache);
    return status;
}
