// Throws through destructors, catches, and throws again.
#include <stdexcept>

static volatile int sink;

struct Guard {
    __attribute__((noinline)) ~Guard()
    {
        sink = sink + 1;
    }
};

static __attribute__((noinline)) void descend(int depth)
{
    Guard guard;
    if (!depth)
        throw std::runtime_error("deep enough");
    if (depth < 100)
        descend(depth - 1);
}

static __attribute__((noinline)) void pass_on(int depth)
{
    try {
        descend(depth);
    } catch (const std::exception &) {
        throw;
    }
}

int main(int argc, char **)
{
    try {
        pass_on(argc);
    } catch (const std::runtime_error &) {
        return 0;
    }
    return 1;
}
