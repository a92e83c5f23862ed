/* Preloaded, this gives libdw a bug: it follows a wild pointer for the code of one program. */
#include <dlfcn.h>
#include <elfutils/libdw.h>

#define FATAL_MEGABYTE 0x5a0

int dwarf_cfi_addrframe(Dwarf_CFI *cache, Dwarf_Addr address, Dwarf_Frame **frame)
{
    typeof(dwarf_cfi_addrframe) *real = dlsym(RTLD_NEXT, "dwarf_cfi_addrframe");
    return real(address >> 20 == FATAL_MEGABYTE ? (Dwarf_CFI *)8 : cache, address, frame);
}
