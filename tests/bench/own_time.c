/* Runs a command and writes the CPU seconds that it took. usage: own_time FILE COMMAND... */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static double cpu_seconds(int who)
{
    struct rusage usage;
    getrusage(who, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    /* Whatever this process used before its exec was the profiler's doing. */
    double before = cpu_seconds(RUSAGE_SELF);
    if (fork() == 0) {
        execvp(argv[2], argv + 2);
        _exit(127);
    }
    int status = 0;
    wait(&status);
    FILE *file = fopen(argv[1], "w");
    if (!file)
        return 1;
    fprintf(file, "%f\n", cpu_seconds(RUSAGE_CHILDREN) + cpu_seconds(RUSAGE_SELF) - before);
    return fclose(file) != 0 || status != 0;
}
