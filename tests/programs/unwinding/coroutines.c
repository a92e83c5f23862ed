/*
 * Burns time in a coroutine: task > inner. Its stack ends in glibc's trampoline, or in a return
 * address of 0. usage: coroutines makecontext|zero MILLISECONDS
 */
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "../burn.h"

static long milliseconds;
static _Alignas(16) char stack[256 * 1024];

FRAME void inner(void)
{
    burn(milliseconds);
}

FRAME void task(void)
{
    inner();
    exit(0);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    milliseconds = atol(argv[2]);
    if (!strcmp(argv[1], "zero"))
        __asm__ volatile("mov %0, %%rsp; push $0; jmp task"
                         :
                         : "r"(stack + sizeof(stack))
                         : "memory");

    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
    context.uc_link = NULL;
    makecontext(&context, task, 0);
    return setcontext(&context);
}
