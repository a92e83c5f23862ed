/* Counts down and exits. It needs no 32-bit C library. */
    .globl _start
_start:
    mov $100000000, %ecx
1:  dec %ecx
    jnz 1b
    mov $1, %eax
    xor %ebx, %ebx
    int $0x80
