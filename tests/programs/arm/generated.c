/* Burns time in main > call_generated > anonymous code with a frame record > called_back. */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "../burn.h"

static const uint32_t code[] = {
#ifdef __aarch64__
    0xa9bf7bfd, /* stp x29, x30, [sp, #-16]! */
    0x910003fd, /* mov x29, sp */
    0xd2a00021, /* mov x1, #0x10000 */
    0xf1000421, /* 1: subs x1, x1, #1 */
    0x54ffffe1, /* b.ne 1b */
    0xd63f0000, /* blr x0 */
    0xa8c17bfd, /* ldp x29, x30, [sp], #16 */
    0xd65f03c0, /* ret */
#else
    0xe92d4800, /* push {fp, lr} */
    0xe1a0b00d, /* mov fp, sp */
    0xe3a01801, /* mov r1, #0x10000 */
    0xe2511001, /* 1: subs r1, r1, #1 */
    0x1afffffd, /* bne 1b */
    0xe12fff30, /* blx r0 */
    0xe8bd8800, /* pop {fp, pc} */
#endif
};

typedef void generated_fn(void (*callback)(void));

FRAME void called_back(void)
{
    for (int i = 0; i < 0x10000; i++)
        __asm__ volatile("");
}

FRAME void call_generated(generated_fn *function)
{
    function(called_back);
    NO_TAIL_CALL;
}

int main(void)
{
    char *page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return 1;
    memcpy(page, code, sizeof(code));
    __builtin___clear_cache(page, page + sizeof(code));
    for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;)
        call_generated((generated_fn *)page);
    return 0;
}
