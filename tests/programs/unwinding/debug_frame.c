/* Burns time in main > opaque > inner. Only .debug_frame can get past opaque. */
#include "../burn.h"

void opaque(long frame_bytes);

FRAME void inner(void)
{
    burn(100);
}

/* The size of its frame is an argument, which its CFI takes to be 40. */
__asm__(
    ".text\n.cfi_sections .debug_frame\n.type opaque, @function\nopaque:\n.cfi_startproc\n"
    "sub %rdi, %rsp\n.cfi_adjust_cfa_offset 40\n mov %rdi, (%rsp)\n call inner\n"
    "add (%rsp), %rsp\n.cfi_adjust_cfa_offset -40\n ret\n.cfi_endproc\n.size opaque, . - opaque\n");

int main(void)
{
    opaque(40);
    NO_TAIL_CALL;
    return 0;
}
