/*
 * tiny_jit STEP...: an x86-64 runtime that puts every function at the same address. A step is
 * "map" or "dump DIRECTORY" to start that kind of file, "fork" to go on in a child, "unlink" to
 * remove the map, "-" to run the code without naming it, or a name to give it and then run it.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CODE_ADDRESS 0x10000000
#define BUSY_MS 100
/* Longer than the profiler takes to notice a new line in the map. */
#define SETTLE_US 150000

/* push %rbp; mov %rsp,%rbp; 1: dec %edi; jnz 1b; pop %rbp; ret */
static const char loop[] = "\x55\x48\x89\xe5\xff\xcf\x75\xfc\x5d\xc3";
static char map_path[64];
static FILE *map, *dump;
static void *code;

static void start_map(void)
{
    snprintf(map_path, sizeof map_path, "/tmp/perf-%d.map", getpid());
    map = fopen(map_path, "w");
    if (!map)
        abort();
}

static void start_dump(const char *directory)
{
    const uint32_t header[10] = {0x4a695444, 1, sizeof header, 62, 0, getpid()};
    char path[4096];
    snprintf(path, sizeof path, "%s/jit-%d.dump", directory, getpid());
    dump = fopen(path, "w+");
    if (!dump ||
        mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
        abort();
    fwrite(header, sizeof header, 1, dump);
}

static void announce(const char *name)
{
    if (map) {
        fprintf(map, "%lx %zx %s\n", (uintptr_t)code, sizeof loop, name);
        fflush(map);
        usleep(SETTLE_US);
    } else if (dump) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        uint64_t size = 56 + strlen(name) + 1 + sizeof loop, address = (uintptr_t)code;
        uint64_t record[7] = {
            size << 32, now.tv_sec * 1000000000 + now.tv_nsec, 0, address, address, sizeof loop};
        fwrite(record, sizeof record, 1, dump);
        fwrite(name, strlen(name) + 1, 1, dump);
        fwrite(loop, sizeof loop, 1, dump);
        fflush(dump);
    }
}

static void run(void)
{
    for (clock_t end = clock() + BUSY_MS * CLOCKS_PER_SEC / 1000; clock() < end;)
        ((void (*)(int))code)(1000000);
}

int main(int argc, char **argv)
{
    code = mmap((void *)CODE_ADDRESS, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    memcpy(code, loop, sizeof loop);
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "map") == 0) {
            start_map();
        } else if (strcmp(argv[i], "dump") == 0) {
            start_dump(argv[++i]);
        } else if (strcmp(argv[i], "unlink") == 0) {
            unlink(map_path);
        } else if (strcmp(argv[i], "fork") == 0) {
            if (fork() != 0)
                return wait(NULL) < 0;
        } else {
            if (strcmp(argv[i], "-") != 0)
                announce(argv[i]);
            run();
        }
    }
    return 0;
}
