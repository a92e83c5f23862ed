/* Has so many threads alive at once, each of which burns a little time. usage: crowd THREADS */
#include <pthread.h>
#include <stdlib.h>

#include "burn.h"

static pthread_barrier_t everyone;

FRAME void *member(void *unused)
{
    pthread_barrier_wait(&everyone);
    burn(0);
    return unused;
}

int main(int argc, char **argv)
{
    int count = argc > 1 ? atoi(argv[1]) : 1;
    pthread_barrier_init(&everyone, NULL, count);
    for (int i = 0; i < count; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, member, NULL) != 0)
            return 1;
    }
    pthread_exit(NULL);
}
