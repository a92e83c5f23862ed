/* A process that changes under the profiler, step by step as its arguments say. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../burn.h"

#define BUSY_MS 80

static FRAME void use_library(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    void (*run)(int) = library ? (void (*)(int))dlsym(library, "run") : NULL;
    if (!run)
        abort();
    printf("%p\n", (void *)run);
    run(BUSY_MS);
    dlclose(library);
}

static FRAME void in_child(void)
{
    burn(BUSY_MS);
}

static FRAME void fork_child(void)
{
    if (fork() == 0) {
        in_child();
        _exit(0);
    }
    wait(NULL);
}

static FRAME void *in_thread(void *name)
{
    prctl(PR_SET_NAME, name);
    burn(BUSY_MS);
    return NULL;
}

int main(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i += 2) {
        const char *step = argv[i];
        pthread_t thread;
        if (strcmp(step, "library") == 0)
            use_library(argv[i + 1]);
        else if (strcmp(step, "fork") == 0)
            fork_child();
        else if (strcmp(step, "exec") == 0)
            execv(argv[i + 1], argv + i + 1);
        else if (strcmp(step, "rename") == 0)
            in_thread(argv[i + 1]);
        else if (pthread_create(&thread, NULL, in_thread, argv[i + 1]) == 0)
            pthread_join(thread, NULL);
    }
    return 0;
}
