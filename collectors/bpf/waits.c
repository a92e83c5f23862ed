#include "collectors/bpf/waits.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collectors/bpf/pieces.h"

#define RETRY_MICROSECONDS 100

static void deliver_wait(const void *pieces, size_t size, enum machine machine, sample_fn *deliver,
                         void *context)
{
    struct sample sample = {.machine = machine, .in_kernel = true};
    const struct wait *wait = pieces_apply(pieces, size, &sample);

    if (!wait)
        return;
    sample.pid = wait->pid;
    sample.tid = wait->tid;
    if (wait->blocked_ns) {
        sample.kind = wait->blocked_on_io ? SAMPLE_WAITING_FOR_IO : SAMPLE_SLEEPING;
        sample.period = wait->blocked_ns;
        deliver(&sample, context);
    }
    if (wait->queued_ns) {
        sample.kind = SAMPLE_WAITING_FOR_CPU;
        sample.period = wait->queued_ns;
        deliver(&sample, context);
    }
}

void waits_add(GByteArray *partial, enum machine machine, const void *payload, size_t size,
               sample_fn *deliver, void *context)
{
    uint32_t head = payload_head(payload);

    if (!(head & PAYLOAD_WAIT))
        return;
    if (head & PAYLOAD_FIRST)
        g_byte_array_set_size(partial, 0);
    g_byte_array_append(partial, (const uint8_t *)payload + PAYLOAD_HEAD_SIZE,
                        size - PAYLOAD_HEAD_SIZE);
    if (head & PAYLOAD_LAST)
        deliver_wait(partial->data, partial->len, machine, deliver, context);
}

int waits_sweep(int sweep, int buffer, enum machine machine, sample_fn *deliver, void *context)
{
    void *pieces = mmap(NULL, SWEEP_BUFFER_SIZE, PROT_READ, MAP_SHARED, buffer, 0);
    int error = pieces == MAP_FAILED ? -errno : 0;
    uint32_t size;

    for (ssize_t got; !error && (got = read(sweep, &size, sizeof(size))) != 0;) {
        if (got > 0)
            deliver_wait(pieces, MIN(size, SWEEP_BUFFER_SIZE), machine, deliver, context);
        else if (errno == EAGAIN || errno == EINTR)
            g_usleep(RETRY_MICROSECONDS);
        else
            error = -errno;
    }
    if (pieces != MAP_FAILED)
        munmap(pieces, SWEEP_BUFFER_SIZE);
    return error;
}
