/* A chain of six small functions, the last a leaf that does all the work. */
#include "../burn.h"

static volatile unsigned sink;

FRAME void sixth(void)
{
    for (int i = 0; i < 10000; i++)
        sink++;
}

#define CALLER(name, callee)                                                                       \
    FRAME void name(void)                                                                          \
    {                                                                                              \
        callee();                                                                                  \
        sink++;                                                                                    \
    }

CALLER(fifth, sixth)
CALLER(fourth, fifth)
CALLER(third, fourth)
CALLER(second, third)
CALLER(first, second)

int main(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;)
        first();
    return 0;
}
