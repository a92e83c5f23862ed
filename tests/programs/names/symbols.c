/* Symbols of every awkward kind. It is looked at, and not run. */
#include <stdio.h>
#include <string.h>

int __implementation_of_copy(int value)
{
    return value * 3;
}
int _copy(int value) __attribute__((alias("__implementation_of_copy")));
int copy(int value) __attribute__((weak, alias("__implementation_of_copy")));
int cp(int value) __attribute__((alias("__implementation_of_copy")));
__asm__(".symver cp, cp@OLD, remove");

int versioned_implementation(int value)
{
    return value * 5;
}
__asm__(".symver versioned_implementation, versioned@@NEW, remove");

int before(int value)
{
    return value * 7;
}

static __attribute__((noinline)) int hidden(int value)
{
    return printf("%d", value) * value;
}

static int (*resolve_chosen(void))(int)
{
    return before;
}
static int chosen(int value) __attribute__((ifunc("resolve_chosen")));

int calls(char *text, int value)
{
    return hidden(value) + puts(text) + (int)strlen(text) + chosen(value);
}

void *takes_address(void)
{
    return (void *)puts;
}
