/* inlining [MILLISECONDS]: spins two inlined calls deep in a function that is not exported. */
#include <stdlib.h>

#include "../burn.h"

#ifndef OUTER
#define OUTER outer
#endif

static inline __attribute__((always_inline)) void inner(int milliseconds)
{
    __asm__ volatile(".globl marker\nmarker: nop"); /* the marker */
    burn(milliseconds);
}

static inline __attribute__((always_inline)) void middle(int milliseconds)
{
    inner(milliseconds); /* the call of inner */
}

static __attribute__((noinline)) void OUTER(int milliseconds)
{
    middle(milliseconds); /* the call of middle */
    __asm__ volatile("nop");
}

/* Larger than the address of the first code, for the linker to discard. */
void unused(void)
{
    __asm__ volatile(".rept 8192\nnop\n.endr");
}

int main(int argc, char **argv)
{
    OUTER(argc > 1 ? atoi(argv[1]) : 100);
    return 0;
}
