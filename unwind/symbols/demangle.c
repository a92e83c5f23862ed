#include "unwind/symbols/demangle.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

/* Back references let a short symbol expand to gigabytes. */
#define MAX_DEMANGLED_SIZE (256 << 10)
/* The C++ demangler's stack grows with its input. */
#define MAX_MANGLED_SIZE 4096

typedef int demangler_fn(const char *mangled, int options, demangle_callbackref append,
                         void *context);

struct output {
    GString *text;
    sigjmp_buf give_up;
};

static void append(const char *text, size_t size, void *context)
{
    struct output *output = context;

    if (output->text->len + size > MAX_DEMANGLED_SIZE)
        siglongjmp(output->give_up, 1);
    g_string_append_len(output->text, text, (gssize)size);
}

static bool run_demangler(demangler_fn *demangler, const char *symbol, int options, GString *text)
{
    struct output output = {.text = g_string_truncate(text, 0)};

    if (sigsetjmp(output.give_up, 0))
        return false;
    return demangler(symbol, options, append, &output);
}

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

/* Drops generic arguments, and keeps the brackets of `<Type as Trait>` and `<impl Type>`. */
static void shorten_rust_name(GString *name)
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

/* Only the first dot can start one: Go's symbols are full of others. */
static void drop_clone_suffix(GString *name)
{
    const char *dot = strchr(name->str, '.');

    if (dot && dot > name->str && is_clone_suffix(dot + 1))
        g_string_truncate(name, dot - name->str);
}

bool is_mangled(const char *symbol)
{
    return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

void demangle(const char *symbol, GString *name)
{
    size_t length = strcspn(symbol, "@");
    if (length == 0)
        length = strlen(symbol);

    if (is_mangled(symbol) && length < MAX_MANGLED_SIZE) {
        char mangled[MAX_MANGLED_SIZE];
        g_strlcpy(mangled, symbol, length + 1);

        /* Rust's older mangling is valid C++ too, so Rust goes first. */
        if (run_demangler(rust_demangle_callback, mangled, DMGL_NO_OPTS, name))
            shorten_rust_name(name);
        else if (run_demangler(cplus_demangle_v3_callback, mangled,
                               DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT, name))
            shorten_cxx_name(name);
        else
            g_string_truncate(name, 0);
        if (name->len > 0)
            return;
    }
    g_string_append_len(g_string_truncate(name, 0), symbol, (gssize)length);
    drop_clone_suffix(name);
}
