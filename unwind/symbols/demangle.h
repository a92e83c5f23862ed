/* From a symbol to the name that a programmer would write. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * A demangler serves one batch, on the thread that made it. libiberty can be made to run for ever,
 * so while a demangler lives, a timer on the thread's CPU time may interrupt it with SIGVTALRM.
 */
struct demangler;
typedef struct demangler Demangler;

struct demangler *demangler_new(void);
void demangler_free(struct demangler *demangler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Demangler, demangler_free)

/*
 * C++ and Rust are demangled, without parameters, template arguments, ABI tags or hashes. Symbol
 * versions go, and so do the suffixes of a compiler's clones. Valid until the next call.
 */
const char *demangler_name(struct demangler *demangler, const char *symbol);

bool is_mangled(const char *symbol);
