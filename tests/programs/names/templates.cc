// C++ names, each with a marker in it.
#define MARK(name) __asm__ volatile(".globl " #name "\n" #name ": nop")
#define INLINED inline __attribute__((always_inline))

namespace shop
{
template <typename T, int size> struct Basket {
    __attribute__((noinline)) bool operator<(const Basket &) const
    {
        MARK(in_operator);
        return true;
    }

    template <typename F> __attribute__((noinline)) void each(F visit)
    {
        visit(size);
    }
};

namespace
{
struct Till {
    INLINED static void add(int)
    {
        MARK(in_local_method);
    }
};
} // namespace
} // namespace shop

int main()
{
    shop::Basket<shop::Basket<char, 1>, 2> basket;
    basket.each([](int price) __attribute__((noinline)) { shop::Till::add(price); });
    return basket < basket;
}
