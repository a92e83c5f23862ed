// Burns time under frames that need more than plain CFI, and under C++ names.
#include <csignal>
#include <cstdlib>

#include "burn.h"

namespace shop
{
template <typename T> struct Cart {
    FRAME T total(T milliseconds)
    {
        burn(milliseconds);
        return milliseconds;
    }
};
} // namespace shop

extern "C" {
static long milliseconds;

FRAME void handler(int)
{
    burn(milliseconds);
}

FRAME void interrupted()
{
    raise(SIGUSR1);
    NO_TAIL_CALL;
}

// The frame's address is a DWARF expression when the stack is both realigned and variable.
FRAME void realigned(int size)
{
    alignas(64) volatile char aligned[64];
    volatile char *variable = static_cast<char *>(alloca(size));
    aligned[0] = variable[0] = 0;
    burn(milliseconds);
    variable[1] = aligned[0];
}

// Spends its time in a PLT stub, libc and the vDSO.
FRAME void read_clock()
{
    for (clock_t end = clock() + 3 * milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
        for (int i = 0; i < 1000; i++) {
            timespec now;
            clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
        }
}
}

int main(int argc, char **argv)
{
    milliseconds = argc > 1 ? atol(argv[1]) : 0;
    signal(SIGUSR1, handler);
    interrupted();
    realigned(argc * 100);
    read_clock();
    return shop::Cart<long>().total(milliseconds) != milliseconds;
}
