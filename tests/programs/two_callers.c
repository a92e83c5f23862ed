/* Spends its time in hot(), three quarters of it under often(), until it is killed. */
static volatile unsigned long sink;

__attribute__((noinline)) static void hot(unsigned long rounds)
{
    while (rounds--)
        sink += rounds;
}

__attribute__((noinline)) static void often(void)
{
    hot(300000);
    sink++;
}

__attribute__((noinline)) static void rarely(void)
{
    hot(100000);
    sink++;
}

int main(void)
{
    for (;;) {
        often();
        rarely();
    }
}
