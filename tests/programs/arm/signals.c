/*
 * Burns time in main > in_arm > in_thumb > in_arm_again, then in signal handlers, a thread and the
 * vDSO under it. On aarch64 the names mean nothing.
 */
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../burn.h"

/* An emulator that waits for its host can miss the whole of one turn, so each place has several. */
#define TURNS 10
#define STEPS 3000000

#ifdef __arm__
#define MODE(name) __attribute__((target(name)))
#else
#define MODE(name)
#endif

FRAME void work(void)
{
    for (volatile int i = 0; i < STEPS; i++)
        continue;
}

FRAME void plain_handler(int number)
{
    (void)number;
    work();
    NO_TAIL_CALL;
}

FRAME void info_handler(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    work();
    NO_TAIL_CALL;
}

FRAME void bare_handler(int number)
{
    (void)number;
    work();
    NO_TAIL_CALL;
}

FRAME void read_clock(void)
{
    struct timespec now;
    /* Not for a time: an emulator's clocks run on while its host does something else. */
    for (int i = 0; i < STEPS / 100; i++)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME void *in_thread(void *argument)
{
    work();
    return argument;
}

FRAME MODE("arm") void in_arm_again(void)
{
    for (volatile int i = 0; i < STEPS; i++)
        continue;
    raise(SIGUSR1);
    raise(SIGUSR2);
    raise(SIGURG);
    read_clock();
    NO_TAIL_CALL;
}

FRAME MODE("thumb") void in_thumb(void)
{
    in_arm_again();
    NO_TAIL_CALL;
}

FRAME MODE("arm") void in_arm(void)
{
    in_thumb();
    NO_TAIL_CALL;
}

int main(void)
{
    /* The kernel's own structure: with no restorer, the handler returns to the kernel's. */
    struct {
        void (*handler)(int);
        unsigned long flags, restorer, mask[2];
    } bare = {.handler = bare_handler};
    pthread_t thread;

    syscall(SYS_rt_sigaction, SIGURG, &bare, NULL, _NSIG / 8);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = plain_handler}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_sigaction = info_handler, .sa_flags = SA_SIGINFO},
              NULL);
    for (int turn = 0; turn < TURNS; turn++) {
        in_arm();
        if (pthread_create(&thread, NULL, in_thread, NULL) || pthread_join(thread, NULL))
            return 1;
    }
    return 0;
}
