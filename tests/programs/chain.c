/* Burns time in main > outer > middle > inner. usage: chain MILLISECONDS [STATUS] */
#include <stdlib.h>

#include "burn.h"

FRAME void inner(long milliseconds)
{
#ifdef FRAME_BYTES
    char padding[FRAME_BYTES];
    __asm__ volatile("" ::"r"(padding) : "memory");
#endif
    burn(milliseconds);
}

FRAME void middle(long milliseconds)
{
    inner(milliseconds);
    NO_TAIL_CALL;
}

FRAME void outer(long milliseconds)
{
    middle(milliseconds);
    NO_TAIL_CALL;
}

int main(int argc, char **argv)
{
    outer(argc > 1 ? atol(argv[1]) : 0);
    return argc > 2 ? atoi(argv[2]) : 0;
}
