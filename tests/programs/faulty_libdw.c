/* Preloaded, this gives libdw a bug: it follows a wild pointer for frames of one size. */
#include <dlfcn.h>
#include <elfutils/libdw.h>

#define FRAME_BYTES 5000
#define MAX_OTHER_BYTES 128

int dwarf_frame_cfa(Dwarf_Frame *frame, Dwarf_Op **ops, size_t *nops)
{
    typeof(dwarf_frame_cfa) *real = dlsym(RTLD_NEXT, "dwarf_frame_cfa");
    int failed = real(frame, ops, nops);
    if (!failed && *nops == 1 && (*ops)->number2 - FRAME_BYTES < MAX_OTHER_BYTES)
        return real((Dwarf_Frame *)8, ops, nops);
    return failed;
}
