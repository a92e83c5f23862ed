/* Waits for a line of input, loads a BPF program called "busy", and runs it until it is killed. */
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LENGTH 2000

int main(void)
{
    static struct bpf_insn code[LENGTH] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}};
    static char packet[64];
    static union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
                                  .insn_cnt = LENGTH,
                                  .prog_name = "busy"},
                          run;

    for (int i = 1; i < LENGTH - 1; i++)
        code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 3};
    code[LENGTH - 1].code = BPF_JMP | BPF_EXIT;
    load.insns = (uintptr_t)code;
    load.license = (uintptr_t) "GPL";
    getchar();

    run.test.prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    run.test.data_in = (uintptr_t)packet;
    run.test.data_size_in = sizeof packet;
    run.test.repeat = 1000;
    while (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run) == 0)
        continue;
    perror("bpf");
    return 1;
}
