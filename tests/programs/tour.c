/* Burns time in main > visit on each CPU in turn, in a child named onN. usage: tour CPUS */
#define _GNU_SOURCE 1
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

FRAME void visit(void)
{
    burn(60);
}

int main(int argc, char **argv)
{
    for (int cpu = 0; argc > 1 && cpu < atoi(argv[1]); cpu++) {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        if (sched_setaffinity(0, sizeof one, &one) < 0)
            return 1;
        if (fork() == 0) {
            char name[16];
            snprintf(name, sizeof name, "on%d", cpu);
            prctl(PR_SET_NAME, name);
            visit();
            _exit(0);
        }
        wait(NULL);
    }
    return 0;
}
