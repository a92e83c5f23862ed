#include "unwind/symbols/short_name.h"

#include <stdbool.h>
#include <string.h>

static bool is_word(char c)
{
    return g_ascii_isalnum(c) || c == '_' || (c & 0x80);
}

/* Returns what follows the bracket that closes the one at `text`. */
static const char *skip_brackets(const char *text)
{
    int angles = 0, others = 0;

    for (; (text = strpbrk(text, "()[]{}<>")); text++) {
        if (*text == '(' || *text == '[' || *text == '{')
            others++;
        else if (*text == ')' || *text == ']' || *text == '}')
            others--;
        else if (others == 0 && *text == '<') /* in parentheses it could be a comparison */
            angles++;
        else if (others == 0 && text[-1] != '-')
            angles--;
        if (angles <= 0 && others <= 0)
            return text + 1;
    }
    return "";
}

/* The length of an operator's name at `text`, if brackets are part of it. */
static size_t bracket_operator_length(const char *text)
{
    static const char *const signs[] = {"()", "<=>", "<<=", "<<", "<=", "<"};
    const size_t length = strlen("operator");

    if (*text != 'o' || strncmp(text, "operator", length) != 0)
        return 0;
    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++) {
        if (g_str_has_prefix(text + length, signs[i]))
            return length + strlen(signs[i]);
    }
    return 0;
}

static const char *skip_qualifiers(const char *text)
{
    static const char *const qualifiers[] = {" const", " volatile", " &&", " &"};

    for (size_t i = 0; i < G_N_ELEMENTS(qualifiers); i++) {
        if (g_str_has_prefix(text, qualifiers[i]))
            text += strlen(qualifiers[i]);
    }
    return text;
}

void shorten_cxx_name(GString *name)
{
    static const char anonymous[] = "(anonymous namespace)";
    char *out = name->str;

    for (const char *in = name->str; *in;) {
        size_t kept = out > name->str && is_word(out[-1]) ? 0 : bracket_operator_length(in);
        if (*in == '(' && g_str_has_prefix(in, anonymous))
            kept = strlen(anonymous);

        if (kept) {
            memmove(out, in, kept);
            out += kept;
            in += kept;
        } else if (*in == ' ' && in[1] == '<') { /* operator< <int> */
            in++;
        } else if (*in == '<' || (*in == '[' && g_str_has_prefix(in, "[abi:"))) {
            in = skip_brackets(in);
        } else if (*in == '(') {
            in = skip_qualifiers(skip_brackets(in));
        } else {
            *out++ = *in++;
        }
    }
    g_string_truncate(name, out - name->str);
}

void shorten_rust_name(GString *name)
{
    char *out = name->str;

    for (const char *in = name->str; *in;) {
        if (g_str_has_prefix(in, "::<") && !g_str_has_prefix(in, "::<impl "))
            in = skip_brackets(in + 2);
        else if (*in == '<' && out > name->str && is_word(out[-1]))
            in = skip_brackets(in);
        else
            *out++ = *in++;
    }
    g_string_truncate(name, out - name->str);
}

static bool is_clone_suffix(const char *suffix)
{
    static const char *const kinds[] = {
        "cold", "constprop", "isra", "part", "lto_priv", "llvm", "localalias", "__uniq",
    };
    size_t length = strcspn(suffix, ".");

    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (strlen(kinds[i]) == length && strncmp(suffix, kinds[i], length) == 0)
            return true;
    }
    return false;
}

/* Only the first dot can start a suffix: Go's symbols are full of others. */
void shorten_c_name(GString *name)
{
    const char *dot = strchr(name->str, '.');

    if (dot && dot > name->str && is_clone_suffix(dot + 1))
        g_string_truncate(name, dot - name->str);
}
