/*
 * Burns time in main > realigned > pushes > wrong_cfi > helper, all but main written by hand.
 * usage: assembly MILLISECONDS
 */
#include <stdlib.h>
#include <time.h>

void realigned(long rounds);

#define FUNCTION(name, body)                                                                       \
    __asm__(".text\n.type " #name ", @function\n" #name ":\n" body ".size " #name ", . - " #name   \
            "\n")

/* As in x264 and OpenSSL: the old sp is kept in the new frame. */
FUNCTION(realigned, "mov %rsp, %rax\n push %rbp\n sub $200, %rsp\n and $-64, %rsp\n"
                    "mov %rax, 128(%rsp)\n mov %rdi, %rbp\n"
                    "1: call pushes\n dec %rbp\n jnz 1b\n"
                    "mov 128(%rsp), %rax\n mov -8(%rax), %rbp\n mov %rax, %rsp\n ret\n");

FUNCTION(pushes, "push %rbx\n push %rbp\n sub $40, %rsp\n mov $3, %ebp\n"
                 "1: call wrong_cfi\n dec %ebp\n jnz 1b\n"
                 "add $40, %rsp\n pop %rbp\n pop %rbx\n ret\n");

/* Its CFI says that it has no frame. */
FUNCTION(wrong_cfi, ".cfi_startproc\n push %r12\n push %r13\n call helper\n"
                    "pop %r13\n pop %r12\n ret\n .cfi_endproc\n");

FUNCTION(helper, "mov $20, %ecx\n 1: dec %ecx\n jnz 1b\n ret\n");

int main(int argc, char **argv)
{
    while (argc > 1 && clock() < atol(argv[1]) * (CLOCKS_PER_SEC / 1000))
        realigned(20000);
    return 0;
}
