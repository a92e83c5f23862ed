/*
 * Waits for a line of input, and then burns time in each of: a thread that was there from the
 * start, a new thread, a forked child, and a child that runs argv[2]. usage: family MS COMMAND...
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static long milliseconds;
static pthread_barrier_t start;

FRAME void *old_thread(void *unused)
{
    pthread_barrier_wait(&start);
    burn(milliseconds);
    return unused;
}

FRAME void *new_thread(void *unused)
{
    burn(milliseconds);
    return unused;
}

FRAME void forked_child(void)
{
    burn(milliseconds);
}

int main(int argc, char **argv)
{
    pthread_t old, new;
    if (argc < 3)
        return 2;
    milliseconds = atol(argv[1]);
    pthread_barrier_init(&start, NULL, 2);
    pthread_create(&old, NULL, old_thread, NULL);
    puts("ready");
    fflush(stdout);
    getchar();

    pthread_barrier_wait(&start);
    pthread_create(&new, NULL, new_thread, NULL);
    if (fork() == 0) {
        forked_child();
        _exit(0);
    }
    if (fork() == 0) {
        execv(argv[2], argv + 2);
        _exit(1);
    }
    while (wait(NULL) > 0)
        continue;
    pthread_join(old, NULL);
    pthread_join(new, NULL);
    return 0;
}
