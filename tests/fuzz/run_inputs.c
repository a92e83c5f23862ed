/* Runs a fuzz target on each file given, without libFuzzer, and prints what each has yielded. */
#include <stdio.h>

#include "tests/fuzz/fuzz.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        g_autofree char *bytes = NULL;
        size_t size;
        g_assert(g_file_get_contents(argv[i], &bytes, &size, NULL));
        fuzz_yield = 0;
        LLVMFuzzerTestOneInput((const uint8_t *)bytes, size);
        printf("%zu\n", fuzz_yield);
    }
    return 0;
}
