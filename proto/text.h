/* Showing names that anyone may have chosen, and writing numbers quickly. */
#pragma once

#include <glib.h>
#include <stdint.h>

/*
 * A copy of any bytes that is one line of valid UTF-8 and cannot steer a terminal: control
 * characters, line separators and changes of writing direction become '?'. Free with g_free().
 */
char *text_printable(const char *text);

/* How many bytes of printable text fit in so many columns. */
size_t text_prefix_length(const char *text, size_t columns);

/* These are several times faster than g_string_append_printf(). */
void text_append_integer(GString *text, uint64_t value);
/* Whole counts have no decimal point. */
void text_append_count(GString *text, double count);
