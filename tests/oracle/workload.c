/* Every way that C has of making and leaving frames, each in a few hundred instructions. */
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#ifdef __GLIBC__
#include <ucontext.h>
#endif

#define NOINLINE __attribute__((noinline))
#define SIDE_STACK_BYTES (1 << 20)

static volatile int sink, three = 3;

static NOINLINE int leaf(int value)
{
    return value * three + 1;
}

static NOINLINE void touch(volatile char *bytes)
{
    bytes[0] = (char)leaf(three);
}

static NOINLINE int tail_call(int value)
{
    return leaf(value + three);
}

static NOINLINE int tail_call_through(int (*volatile function)(int), int value)
{
    return function(leaf(value));
}

static NOINLINE int recurse(int depth)
{
    return depth < 2 ? leaf(depth) : recurse(depth - 1) * 3 + recurse(depth - 2) * sink;
}

/* The early return comes before any frame is made. */
static NOINLINE int shrink_wrapped(int value)
{
    if (value & 1)
        return value;
    int a = leaf(value), b = leaf(a), c = leaf(b), d = leaf(c), e = leaf(d);
    return a ^ b ^ c ^ d ^ e ^ leaf(e);
}

static NOINLINE int with_alloca(int size)
{
    for (int i = 1; i < three; i++)
        touch(alloca(size * i));
    return leaf(size) + 1;
}

static NOINLINE int realigned(int value)
{
    _Alignas(128) volatile char bytes[128];
    touch(bytes);
    return bytes[0] + value;
}

/* With both, and arguments on the stack, GCC reaches its caller through a third register. */
static NOINLINE int realigned_with_alloca(int a, int b, int c, int d, int e, int f, int g, int size)
{
    _Alignas(64) volatile char bytes[64];
    touch(bytes);
    touch(alloca(size));
    return a + b + c + d + e + f + g + bytes[0];
}

static NOINLINE int large_frame(void)
{
    volatile char bytes[20000];
    touch(bytes);
    return bytes[0];
}

static NOINLINE int sum(int count, ...)
{
    va_list values;
    int total = 0;
    va_start(values, count);
    while (count--)
        total += leaf(va_arg(values, int));
    va_end(values);
    return total;
}

static NOINLINE int interpret(const char *program)
{
    for (int value = 0;; program++) {
        switch (*program) {
        case 'a':
            value += leaf(value);
            break;
        case 'b':
            value ^= tail_call(value);
            break;
        case 'c':
            value -= realigned(value);
            break;
        case 'd':
            value *= three;
            break;
        case 'e':
            value = sum(8, 1, 2, 3, 4, 5, 6, 7, value);
            break;
        case 'f':
            return value;
        default:
            abort();
        }
        value &= 0xff;
    }
}

static int by_value(const void *a, const void *b)
{
    return leaf(*(const int *)a) - leaf(*(const int *)b);
}

static NOINLINE void use_library(void)
{
    int values[] = {5, 3, 8, 1, 9, 2};
    qsort(values, sizeof(values) / sizeof(*values), sizeof(*values), by_value);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    char *text = malloc(64);
    snprintf(text, 64, "%d %s %.3f", values[0], "text", three / 7.0);
    sink = (int)strlen(text);
    free(text);
}

static jmp_buf escape;

static NOINLINE void descend_and_leap(int depth)
{
    if (!depth)
        longjmp(escape, 1);
    if (depth < 100)
        descend_and_leap(depth - 1);
    sink = depth;
}

static NOINLINE void use_longjmp(void)
{
    if (!setjmp(escape))
        descend_and_leap(three);
}

static void handler(int number)
{
    sink = tail_call(number);
    if (number == SIGUSR2)
        raise(SIGUSR1);
}

static NOINLINE void use_signals(void)
{
    static char stack[SIDE_STACK_BYTES];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack) / 2}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    raise(SIGUSR2);
}

static void *thread_main(void *argument)
{
    sink = recurse(three) + with_alloca(32);
    return argument;
}

static NOINLINE void use_threads(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, thread_main, NULL) || pthread_join(thread, NULL))
        abort();
}

#ifdef __GLIBC__
static ucontext_t scheduler, coroutine;

static void coroutine_main(void)
{
    sink = recurse(three);
    swapcontext(&coroutine, &scheduler);
    sink = shrink_wrapped(2);
}

static NOINLINE void use_coroutines(void)
{
    static char stack[SIDE_STACK_BYTES];
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack) / 2};
    coroutine.uc_link = &scheduler;
    makecontext(&coroutine, coroutine_main, 0);
    swapcontext(&scheduler, &coroutine);
    swapcontext(&scheduler, &coroutine);
}
#endif

static void at_exit(void)
{
    sink = recurse(three);
}

static NOINLINE _Noreturn void finish(void)
{
    atexit(at_exit);
    exit(0);
}

int main(int argc, char **argv)
{
#ifdef __GLIBC__
    if (argc > 1 && !strcmp(argv[1], "coroutines")) {
        use_coroutines();
        return 0;
    }
#endif
    sigaction(SIGURG, &(struct sigaction){.sa_handler = handler}, NULL);
    for (int i = 0; i < three; i++) {
        sink = tail_call(i) + tail_call_through(tail_call, i) + recurse(three + i);
        sink = shrink_wrapped(i) + with_alloca(16 + i) + realigned(i) + large_frame();
        sink = realigned_with_alloca(i, sink, sink, sink, sink, sink, sink, three * 16);
        sink = interpret("abcdeabf");
    }
    use_library();
    use_longjmp();
    use_signals();
    use_threads();
    finish();
}
