/* Takes out of a name, in place, what makes it long without telling a reader where they are. */
#pragma once

#include <glib.h>

/* Drops parameters, template arguments and ABI tags. */
void shorten_cxx_name(GString *name);

/* Drops generic arguments, and keeps the brackets of `<Type as Trait>` and `<impl Type>`. */
void shorten_rust_name(GString *name);

/* Drops the suffix that marks a compiler's clone or fragment of a function, such as ".isra.0". */
void shorten_c_name(GString *name);
