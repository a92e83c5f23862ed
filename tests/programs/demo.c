/* Two seconds of mixed work for a first flame graph: libc, libm, recursion and the kernel. */
#include <math.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "burn.h"

#define COUNT 20000
#define QUEENS 10

static unsigned numbers[COUNT];

FRAME void draw_numbers(void)
{
    if (getrandom(numbers, sizeof numbers, 0) < 0)
        exit(1);
}

static int compare(const void *a, const void *b)
{
    return (*(const unsigned *)a > *(const unsigned *)b) -
           (*(const unsigned *)a < *(const unsigned *)b);
}

FRAME unsigned find_median(void)
{
    qsort(numbers, COUNT, sizeof *numbers, compare);
    return numbers[COUNT / 2];
}

FRAME unsigned count_matches(const regex_t *pattern)
{
    unsigned matches = 0;
    for (int i = 0; i < COUNT / 2; i++) {
        char text[16];
        snprintf(text, sizeof text, "%u", numbers[i]);
        matches += regexec(pattern, text, 0, NULL, 0) == 0;
    }
    return matches;
}

FRAME double sum_waves(void)
{
    double sum = 0;
    for (int i = 0; i < COUNT; i++)
        sum += sin(numbers[i]) * log1p(numbers[i]);
    return sum;
}

FRAME unsigned place_queens(unsigned columns, unsigned left, unsigned right)
{
    const unsigned board = (1U << QUEENS) - 1;
    unsigned ways = columns == board;
    for (unsigned open = board & ~(columns | left | right); open; open &= open - 1) {
        unsigned square = open & -open;
        ways += place_queens(columns | square, (left | square) << 1, (right | square) >> 1);
    }
    return ways;
}

int main(void)
{
    regex_t pattern;
    if (regcomp(&pattern, "(12|34)[0-9]*5$", REG_EXTENDED | REG_NOSUB) != 0)
        return 1;
    volatile double result = 0;
    while (clock() < 2 * CLOCKS_PER_SEC) {
        draw_numbers();
        result += find_median();
        result += count_matches(&pattern);
        result += sum_waves();
        result += place_queens(0, 0, 0);
    }
    regfree(&pattern);
    return 0;
}
