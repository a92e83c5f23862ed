#include "proto/text.h"

#include <stdbool.h>
#include <string.h>

static bool is_unprintable(gunichar c)
{
    bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
    bool separator_or_direction = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    bool forbidden_in_xml = c == 0xfffe || c == 0xffff;
    return control || separator_or_direction || forbidden_in_xml;
}

char *text_printable(const char *text)
{
    char *printable = g_utf8_make_valid(text, -1);
    char *out = printable;
    for (const char *in = printable, *next; *in; in = next) {
        next = g_utf8_next_char(in);
        if (is_unprintable(next == in + 1 ? (gunichar)*in : g_utf8_get_char(in)))
            *out++ = '?';
        else
            while (in < next)
                *out++ = *in++;
    }
    *out = '\0';
    return printable;
}

size_t text_prefix_length(const char *text, size_t columns)
{
    const char *end = text;
    for (size_t used = 0; *end; end = g_utf8_next_char(end)) {
        used += g_unichar_iswide(g_utf8_get_char(end)) ? 2 : 1;
        if (used > columns)
            break;
    }
    return end - text;
}

void text_append_integer(GString *text, uint64_t value)
{
    char digits[20];
    size_t start = sizeof digits;
    do {
        digits[--start] = (char)('0' + value % 10);
        value /= 10;
    } while (value);
    while (start < sizeof digits)
        g_string_append_c(text, digits[start++]);
}

void text_append_count(GString *text, double count)
{
    if (count < 0x1p63 && count == (double)(uint64_t)count) {
        text_append_integer(text, (uint64_t)count);
        return;
    }
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append(text, g_ascii_formatd(digits, sizeof digits, "%.15g", count));
}
