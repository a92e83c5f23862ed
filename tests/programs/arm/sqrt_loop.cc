// A loop around a tiny leaf. GCC marks functions like these as impossible to unwind.
#include <cmath>

#include "../burn.h"

static volatile double sink;

FRAME double root_of(double value)
{
    return std::sqrt(std::fabs(value));
}

FRAME double sum_roots(int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += root_of(i + sink);
    return sum;
}

int main()
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;)
        sink = sum_roots(20000) < 0;
    return 0;
}
