/* Sixty-four functions, each of which calls the next one on a route. */
struct step {
    int (*take)(const struct step *rest);
};

#define STEP(number)                                                                               \
    int step_##number(const struct step *rest)                                                     \
    {                                                                                              \
        volatile int locals[1 + (0##number) % 16];                                                 \
        locals[0] = 0##number;                                                                     \
        return rest->take(rest + 1) + locals[0];                                                   \
    }
#define EIGHT(make, n)                                                                             \
    make(n##0) make(n##1) make(n##2) make(n##3) make(n##4) make(n##5) make(n##6) make(n##7)

EIGHT(STEP, 0)
EIGHT(STEP, 1)
EIGHT(STEP, 2)
EIGHT(STEP, 3)
EIGHT(STEP, 4)
EIGHT(STEP, 5)
EIGHT(STEP, 6)
EIGHT(STEP, 7)
