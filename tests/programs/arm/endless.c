/*
 * Clang saves no return address in `serve`. With -DALSO_IN_THREAD it has a second way in, and then
 * nothing shows which was taken.
 */
#include <pthread.h>
#include <stdlib.h>

#include "../burn.h"

FRAME void work(void)
{
    for (int i = 0; i < 100000; i++)
        __asm__ volatile("");
}

FRAME void *serve(void *end)
{
    while (clock() < (clock_t)end)
        work();
    exit(0);
}

int main(int argc, char **argv)
{
    void *end = (void *)(clock() + CLOCKS_PER_SEC / 4);
#ifdef ALSO_IN_THREAD
    pthread_create(&(pthread_t){0}, NULL, serve, end);
#endif
    if (argc == 1)
        serve(end);
    return argv == NULL;
}
