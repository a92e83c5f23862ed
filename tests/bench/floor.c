/*
 * The least that any unwinding profiler must do: drain the rings, and make 30 dependent reads in
 * each sample's stack. usage: floor HZ COMMAND... Prints the number of samples.
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collectors/perf_event.h"
#include "collectors/procfs.h"
#include "collectors/record.h"
#include "collectors/ring.h"

#define RING_BYTES (4U << 20)
#define READS 30
#define WORDS_PER_FRAME 10

static volatile uint64_t sink;

static unsigned long drain(struct ring *ring, const struct perf_event_attr *attr)
{
    unsigned long samples = 0;
    uint64_t head = ring_head(ring);
    for (const struct perf_event_header *record; (record = ring_next(ring, head));) {
        struct sample sample;
        if (record->type != PERF_RECORD_SAMPLE ||
            !record_decode_sample(record, attr, MACHINE_UNKNOWN, &sample))
            continue;
        const uint64_t *stack = (const void *)sample.regions[0].bytes;
        size_t at = 0;
        for (int i = 0; i < READS && at < sample.regions[0].size / sizeof *stack; i++)
            at += WORDS_PER_FRAME + (stack[at] == UINT64_MAX);
        sink = at;
        samples++;
    }
    ring_release(ring, ring->position);
    return samples;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    g_autoptr(GArray) cpus = procfs_online_cpus();
    g_autofree struct ring *rings = g_new0(struct ring, cpus->len);
    g_autofree struct pollfd *news = g_new0(struct pollfd, cpus->len);
    struct event_request request = {.scope = SCOPE_TREE,
                                    .on_exec = true,
                                    .watermark = RING_BYTES / 4,
                                    .frequency = atoi(argv[1]),
                                    .stack_bytes = 8192};
    for (unsigned i = 0; i < cpus->len; i++) {
        request.cpu = g_array_index(cpus, int32_t, i);
        request.role = EVENT_RING;
        news[i] = (struct pollfd){.fd = perf_event_create(&request, -1), .events = POLLIN};
        request.role = EVENT_SAMPLES;
        if (ring_map(&rings[i], news[i].fd, RING_BYTES) < 0 ||
            ioctl(perf_event_create(&request, -1), PERF_EVENT_IOC_SET_OUTPUT, news[i].fd) < 0)
            return 1;
    }
    if (fork() == 0) {
        execvp(argv[2], argv + 2);
        _exit(127);
    }

    struct perf_event_attr attr;
    perf_event_describe(&request, &attr);
    unsigned long samples = 0;
    for (bool running = true; running;) {
        running = waitpid(-1, NULL, WNOHANG) == 0;
        poll(news, cpus->len, running ? 100 : 0);
        for (unsigned i = 0; i < cpus->len; i++)
            samples += drain(&rings[i], &attr);
    }
    printf("%lu\n", samples);
    return 0;
}
