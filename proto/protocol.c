#include "proto/protocol.h"

#include <math.h>
#include <string.h>

static const char *const error_codes[] = {
    [PROTOCOL_ERROR_BAD_REQUEST] = "bad-request", [PROTOCOL_ERROR_TOO_LONG] = "too-long",
    [PROTOCOL_ERROR_NOT_FOUND] = "not-found",     [PROTOCOL_ERROR_DENIED] = "denied",
    [PROTOCOL_ERROR_UNSUPPORTED] = "unsupported", [PROTOCOL_ERROR_LIMIT] = "limit",
    [PROTOCOL_ERROR_FAILED] = "failed",
};

GQuark protocol_error_quark(void)
{
    return g_quark_from_static_string("profd-protocol-error");
}

static enum protocol_error nearest_code(const GError *error)
{
    if (error->domain == PROTOCOL_ERROR)
        return error->code;
    if (error->domain == G_OPTION_ERROR)
        return PROTOCOL_ERROR_BAD_REQUEST;
    if (error->domain != G_FILE_ERROR)
        return PROTOCOL_ERROR_FAILED;
    switch (error->code) {
    case G_FILE_ERROR_NOENT:
        return PROTOCOL_ERROR_NOT_FOUND;
    case G_FILE_ERROR_ACCES:
    case G_FILE_ERROR_PERM:
        return PROTOCOL_ERROR_DENIED;
    case G_FILE_ERROR_INVAL:
        return PROTOCOL_ERROR_BAD_REQUEST;
    case G_FILE_ERROR_NODEV:
    case G_FILE_ERROR_NOSYS:
        return PROTOCOL_ERROR_UNSUPPORTED;
    case G_FILE_ERROR_MFILE:
    case G_FILE_ERROR_NOMEM:
        return PROTOCOL_ERROR_LIMIT;
    default:
        return PROTOCOL_ERROR_FAILED;
    }
}

json_t *protocol_error_to_json(const GError *error)
{
    g_autofree char *message = g_utf8_make_valid(error->message, -1);
    return json_pack("{ss ss ss}", "type", "error", "code", error_codes[nearest_code(error)],
                     "message", message);
}

GError *protocol_error_from_json(const json_t *reply)
{
    const char *name = json_string_value(json_object_get(reply, "code"));
    const char *message = json_string_value(json_object_get(reply, "message"));
    size_t code = 0;
    while (code < PROTOCOL_ERROR_FAILED && g_strcmp0(name, error_codes[code]) != 0)
        code++;
    return g_error_new_literal(PROTOCOL_ERROR, (int)code, message ? message : "the daemon failed");
}

const char *protocol_type(const json_t *reply)
{
    const char *type = json_string_value(json_object_get(reply, "type"));
    return type ? type : "";
}

bool duration_parse(const char *text, int64_t *milliseconds, GError **error)
{
    static const struct {
        const char *suffix;
        double milliseconds;
    } units[] = {{"ms", 1},     {"", 1e3},     {"s", 1e3},    {"m", 60e3},
                 {"min", 60e3}, {"h", 3600e3}, {"d", 86400e3}};

    size_t digits = strspn(text, "0123456789.");
    g_autofree char *number_text = g_strndup(text, digits);
    char *rest;
    double number = g_ascii_strtod(number_text, &rest);
    const char *suffix = text + digits + strspn(text + digits, " ");

    for (size_t i = 0; i < G_N_ELEMENTS(units) && *rest == '\0'; i++) {
        double value = round(number * units[i].milliseconds);
        if (strcmp(suffix, units[i].suffix) == 0 && value >= 1 && value <= DURATION_MAX_MS) {
            *milliseconds = (int64_t)value;
            return true;
        }
    }
    g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE,
                "'%s' is not a duration between 1ms and 3650d: write 500ms, 30s, 5m or 2h", text);
    return false;
}
