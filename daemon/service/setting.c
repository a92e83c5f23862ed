#include "daemon/service/setting.h"

#include <stdint.h>
#include <string.h>

#include "proto/protocol.h"

bool setting_fail(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(
        error, g_error_new_valist(G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE, format, arguments));
    va_end(arguments);
    return false;
}

static bool starts_comment(const char *text)
{
    return *text == '#' || *text == ';';
}

/* A backslash stays as it is, since the names of systemd's cgroups are full of them. */
char *setting_unquote(const char *text, GError **error)
{
    const char *start = text + strspn(text, " \t");
    if (*start != '"' && *start != '\'') {
        const char *end = start;
        while (*end && !(starts_comment(end) && end > text && g_ascii_isspace(end[-1])))
            end++;
        return g_strchomp(g_strndup(start, end - start));
    }
    const char *end = strchr(start + 1, *start);
    const char *rest = end ? end + 1 + strspn(end + 1, " \t") : NULL;
    if (rest && (!*rest || starts_comment(rest)))
        return g_strndup(start + 1, end - start - 1);
    setting_fail(error, "%s", end ? "text follows the closing quote" : "a quote is not closed");
    return NULL;
}

static bool parse_text(const struct setting *setting, const char *text, char **out, GError **error)
{
    if (!*text && *setting->fallback)
        return setting_fail(error, "a value is needed; the default is %s", setting->fallback);
    if (*text && setting->type == SETTING_PATH && !g_path_is_absolute(text))
        return setting_fail(error, "\"%.80s\" is not an absolute path", text);
    g_free(*out);
    *out = *text ? g_strdup(text) : NULL;
    return true;
}

static int find_word(const char *words, const char *text)
{
    g_auto(GStrv) list = g_strsplit(words, " ", 0);
    for (int i = 0; list[i]; i++)
        if (g_ascii_strcasecmp(list[i], text) == 0)
            return i;
    return -1;
}

/* 0 or 1, or -1 for neither. */
static int find_truth(const char *text)
{
    int index = find_word("no yes false true off on 0 1", text);
    return index < 0 ? -1 : index % 2;
}

static bool parse_choice(const struct setting *setting, const char *text, int *out, GError **error)
{
    int index = find_word(setting->choices, find_truth(text) == 0 ? "no" : text);
    if (index < 0)
        return setting_fail(error, "\"%.40s\" is not one of: %s", text, setting->choices);
    *out = index;
    return true;
}

/* What a unit multiplies its number by, or 0 if the type has no such unit. */
static double unit_scale(enum setting_type type, const char *unit)
{
    if (type == SETTING_PERCENT)
        return strcmp(unit, "%") == 0;
    if (type == SETTING_COUNT)
        return !*unit || g_ascii_strcasecmp(unit, "Hz") == 0;
    if (!*unit || g_ascii_strcasecmp(unit, "B") == 0)
        return 1;
    int index = find_word("K KB KiB M MB MiB G GB GiB T TB TiB", unit);
    return index < 0 ? 0 : (double)(UINT64_C(1) << 10 * (index / 3 + 1));
}

static bool parse_number(enum setting_type type, const char *text, double *out, GError **error)
{
    if (type == SETTING_DURATION) {
        int64_t milliseconds;
        if (!duration_parse(text, &milliseconds, error))
            return false;
        *out = (double)milliseconds;
        return true;
    }
    char *end;
    double number = g_ascii_strtod(text, &end);
    bool plain = end > text &&
                 end == text + strspn(text, type == SETTING_COUNT ? "0123456789" : "0123456789.");
    double scale = unit_scale(type, end + strspn(end, " "));
    if (!plain || scale == 0)
        return setting_fail(error, "\"%.40s\" is not %s", text,
                            type == SETTING_COUNT  ? "a whole number"
                            : type == SETTING_SIZE ? "a size, such as 512M or 2G"
                                                   : "a percentage, such as 0.5%");
    *out = number * scale;
    return true;
}

static char *format_number(enum setting_type type, double number)
{
    if (type == SETTING_SIZE)
        return g_format_size_full((uint64_t)number, G_FORMAT_SIZE_IEC_UNITS);
    if (type == SETTING_DURATION)
        return g_strdup_printf("%.10gs", number / 1000);
    return g_strdup_printf("%.10g%s", number, type == SETTING_PERCENT ? "%" : "");
}

static bool parse_ranged(const struct setting *setting, const char *text, void *out, GError **error)
{
    double number = 0;
    if (!parse_number(setting->type, text, &number, error))
        return false;
    if (number < setting->min || number > setting->max) {
        g_autofree char *min = format_number(setting->type, setting->min);
        g_autofree char *max = format_number(setting->type, setting->max);
        return setting_fail(error, "%.40s is not between %s and %s", text, min, max);
    }
    if (setting->type == SETTING_COUNT)
        *(unsigned *)out = (unsigned)number;
    else if (setting->type == SETTING_PERCENT)
        *(double *)out = number / 100;
    else
        *(int64_t *)out = (int64_t)number;
    return true;
}

bool setting_parse(const struct setting *setting, const char *text, void *object, GError **error)
{
    void *field = (char *)object + setting->offset;
    switch (setting->type) {
    case SETTING_TEXT:
    case SETTING_PATH:
        return parse_text(setting, text, field, error);
    case SETTING_BOOL:
        if (find_truth(text) < 0)
            return setting_fail(error, "\"%.40s\" is neither yes nor no", text);
        *(bool *)field = find_truth(text);
        return true;
    case SETTING_CHOICE:
        return parse_choice(setting, text, field, error);
    default:
        return (!*text && !*setting->fallback) || parse_ranged(setting, text, field, error);
    }
}

static bool is_string(const struct setting *setting)
{
    return setting->type == SETTING_TEXT || setting->type == SETTING_PATH;
}

void setting_copy(const struct setting *setting, const void *from, void *to)
{
    static const size_t sizes[] = {
        [SETTING_BOOL] = sizeof(bool),      [SETTING_CHOICE] = sizeof(int),
        [SETTING_COUNT] = sizeof(unsigned), [SETTING_DURATION] = sizeof(int64_t),
        [SETTING_SIZE] = sizeof(uint64_t),  [SETTING_PERCENT] = sizeof(double)};
    const void *source = (const char *)from + setting->offset;
    void *field = (char *)to + setting->offset;
    setting_clear(setting, to);
    if (is_string(setting))
        *(char **)field = g_strdup(*(char *const *)source);
    else
        memcpy(field, source, sizes[setting->type]);
}

void setting_clear(const struct setting *setting, void *object)
{
    if (is_string(setting))
        g_free(G_STRUCT_MEMBER(char *, object, setting->offset));
}

bool setting_equal(const struct setting *setting, const void *a, const void *b)
{
    if (is_string(setting))
        return g_strcmp0(G_STRUCT_MEMBER(char *, a, setting->offset),
                         G_STRUCT_MEMBER(char *, b, setting->offset)) == 0;
    g_assert(setting->type == SETTING_BOOL);
    return G_STRUCT_MEMBER(bool, a, setting->offset) == G_STRUCT_MEMBER(bool, b, setting->offset);
}
