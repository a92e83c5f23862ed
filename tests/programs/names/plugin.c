/* A library whose one local function is named by the macro WORK. */
#include "../burn.h"

#ifndef WORK
#define WORK work
#endif

static FRAME void WORK(int milliseconds)
{
    burn(milliseconds);
}

void run(int milliseconds)
{
    WORK(milliseconds);
    NO_TAIL_CALL;
}
