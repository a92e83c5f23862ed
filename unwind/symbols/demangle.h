/* From a symbol to the name that a programmer would write. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * Replaces the text of `name`. C++ and Rust are demangled, without parameters, template arguments,
 * ABI tags or hashes. Symbol versions go, and so do the suffixes of a compiler's clones.
 */
void demangle(const char *symbol, GString *name);

bool is_mangled(const char *symbol);

/* Takes parameters, template arguments and ABI tags out of a C++ name. */
void shorten_cxx_name(GString *name);
