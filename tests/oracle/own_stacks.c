#include "tests/oracle/own_stacks.h"

#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __arm__
#define RETURN_ADDRESS ((uintptr_t)__builtin_return_address(0) & ~1U)
#else
#define RETURN_ADDRESS ((uintptr_t)__builtin_return_address(0))
#endif
#define OPAQUE(value) __asm__ volatile("" : : "r"(value) : "memory")

extern void *__libc_stack_end;

typedef void link_fn(struct own_stack *stack, uint64_t path, int left);
static link_fn *const links[256];

/* Sets the architecture and the registers. Returns sp. */
static uintptr_t read_context(const mcontext_t *saved, struct unwind_input *input)
{
    struct registers *registers = &input->registers;
#if defined(__x86_64__)
    static const int numbers[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                  REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                  REG_R12, REG_R13, REG_R14, REG_R15};
    input->arch = ARCH_X86_64;
    *registers = (struct registers){.pc = saved->gregs[REG_RIP], .known = 0xffff};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        registers->value[i] = saved->gregs[numbers[i]];
    return saved->gregs[REG_RSP];
#elif defined(__aarch64__)
    input->arch = ARCH_AARCH64;
    *registers = (struct registers){.pc = saved->regs[30], .known = UINT32_MAX};
    memcpy(registers->value, saved->regs, sizeof(saved->regs));
    return registers->value[31] = saved->sp;
#else
    unsigned long words[16];
    memcpy(words, &saved->arm_r0, sizeof(words));
    input->arch = ARCH_ARM;
    *registers = (struct registers){.pc = saved->arm_lr, .known = 0x7fff};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        registers->value[i] = words[i];
    return saved->arm_sp;
#endif
}

/* It copies frames whole, with the sanitizer's guard zones in them. */
static __attribute__((noinline, no_sanitize("address"))) void capture(struct own_stack *stack)
{
    static ucontext_t context;
    getcontext(&context);
    uintptr_t sp = read_context(&context.uc_mcontext, &stack->input);
    size_t size = (uintptr_t)__libc_stack_end - sp;
    uint8_t *bytes = g_malloc(size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = ((const volatile uint8_t *)sp)[i];
    stack->region = (struct memory_region){sp, size, bytes};
}

#define LINK(n)                                                                                    \
    static void link_##n(struct own_stack *stack, uint64_t path, int left)                         \
    {                                                                                              \
        char locals[8 + 0x##n % 7 * 16];                                                           \
        stack->returns[left] = RETURN_ADDRESS;                                                     \
        if (left)                                                                                  \
            links[path >> 56](stack, path * UINT64_C(6364136223846793005) + 0x##n, left - 1);      \
        else                                                                                       \
            capture(stack);                                                                        \
        OPAQUE(locals);                                                                            \
    }
#define NAME(n) link_##n,
#define ROW(F, h)                                                                                  \
    F(h##0)                                                                                        \
    F(h##1)                                                                                        \
    F(h##2)                                                                                        \
    F(h##3)                                                                                        \
    F(h##4) F(h##5) F(h##6) F(h##7) F(h##8) F(h##9) F(h##a) F(h##b) F(h##c) F(h##d) F(h##e) F(h##f)
#define ALL(F)                                                                                     \
    ROW(F, 0)                                                                                      \
    ROW(F, 1)                                                                                      \
    ROW(F, 2)                                                                                      \
    ROW(F, 3)                                                                                      \
    ROW(F, 4)                                                                                      \
    ROW(F, 5)                                                                                      \
    ROW(F, 6)                                                                                      \
    ROW(F, 7) ROW(F, 8) ROW(F, 9) ROW(F, a) ROW(F, b) ROW(F, c) ROW(F, d) ROW(F, e) ROW(F, f)

ALL(LINK)
static link_fn *const links[256] = {ALL(NAME)};

struct own_stack *own_stacks_new(struct space *space, size_t count)
{
    space_read_process(space, getpid());
    struct own_stack *stacks = g_new0(struct own_stack, count);
    for (size_t i = 0; i < count; i++) {
        stacks[i].input = (struct unwind_input){
            .regions = &stacks[i].region, .region_count = 1, .space = &space->view};
        links[i % 256](&stacks[i], (i + 1) * UINT64_C(0x9e3779b97f4a7c15), OWN_STACK_DEPTH - 1);
    }
    return stacks;
}

void own_stacks_free(struct own_stack *stacks, size_t count)
{
    for (size_t i = 0; i < count; i++)
        g_free((void *)stacks[i].region.bytes);
    g_free(stacks);
}
