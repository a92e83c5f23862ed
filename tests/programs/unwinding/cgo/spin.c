/* The C half of main.go. */
#include "../../burn.h"

void goCallback(void);

FRAME void c_spin(void)
{
    for (int i = 0; i < 200000; i++)
        __asm__ volatile("");
}

FRAME void c_outer(void)
{
    c_spin();
    goCallback();
    NO_TAIL_CALL;
}
