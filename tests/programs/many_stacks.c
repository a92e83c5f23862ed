/*
 * Visits 2,000 distinct stacks in turn, a fixed number of times.
 * usage: many_stacks ROUNDS DEPTH. A round takes about 20 ms.
 */
#include <stdlib.h>

#include "burn.h"

#define STACKS 2000
#define STEPS 8

typedef void step_fn(unsigned path, int depth);
static step_fn *const steps[STEPS];

FRAME void leaf(void)
{
    for (int i = 0; i < 20000; i++)
        __asm__ volatile("");
}

/* The path's digits choose the callees, over and over, so that stacks differ from the root on. */
#define STEP(name, bytes)                                                                          \
    FRAME void name(unsigned path, int depth)                                                      \
    {                                                                                              \
        volatile char locals[bytes];                                                               \
        locals[0] = 0;                                                                             \
        if (depth == 0)                                                                            \
            leaf();                                                                                \
        else                                                                                       \
            steps[path >> depth % 4 * 3 & (STEPS - 1)](path, depth - 1);                           \
        locals[(bytes)-1] = locals[0];                                                             \
    }

STEP(step0, 8)
STEP(step1, 24)
STEP(step2, 40)
STEP(step3, 56)
STEP(step4, 72)
STEP(step5, 88)
STEP(step6, 104)
STEP(step7, 120)

static step_fn *const steps[STEPS] = {step0, step1, step2, step3, step4, step5, step6, step7};

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    /* Beside the steps there are main, its three callers and the leaf. */
    int depth = atoi(argv[2]) - 6;
    for (long round = atol(argv[1]); round > 0; round--)
        for (unsigned path = 0; path < STACKS; path++)
            step0(path, depth);
    return 0;
}
