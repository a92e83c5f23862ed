// 121 functions, each with a frame of its own size, and each calling the next.
#include "../burn.h"

template <int depth> FRAME void link_in_chain()
{
    volatile char bytes[1 + depth % 40];
    bytes[0] = depth;
    link_in_chain<depth - 1>();
    bytes[0] = bytes[0] + 1;
}

FRAME void end_of_chain()
{
    burn(300);
}

template <> FRAME void link_in_chain<0>()
{
    end_of_chain();
    NO_TAIL_CALL;
}

int main()
{
    link_in_chain<120>();
    return 0;
}
