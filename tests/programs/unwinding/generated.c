/*
 * Burns time in main > call_generated > anonymous code that uses rbp as a counter, or
 * with -DLEAVES_RBP not at all.
 */
#include <string.h>
#include <sys/mman.h>

#include "../burn.h"

static const unsigned char code[] = {
    0x55,                   /* push %rbp */
    0x48, 0x83, 0xec, 0x20, /* sub $32, %rsp */
#ifdef LEAVES_RBP
    0xb8, 0x00, 0x00, 0x10, 0x00, /* mov $0x100000, %eax */
    0xff, 0xc8,                   /* 1: dec %eax */
#else
    0xbd, 0x00, 0x00, 0x10, 0x00, /* mov $0x100000, %ebp */
    0xff, 0xcd,                   /* 1: dec %ebp */
#endif
    0x75, 0xfc,             /* jnz 1b */
    0x48, 0x83, 0xc4, 0x20, /* add $32, %rsp */
    0x5d,                   /* pop %rbp */
    0xc3,                   /* ret */
};

FRAME void call_generated(void (*function)(void))
{
    function();
    NO_TAIL_CALL;
}

int main(void)
{
    void *page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return 1;
    memcpy(page, code, sizeof(code));
    while (clock() < CLOCKS_PER_SEC / 10)
        call_generated((void (*)(void))page);
    return 0;
}
