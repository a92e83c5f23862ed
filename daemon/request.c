#include "daemon/request.h"

#include <inttypes.h>

#include "daemon/inspection.h"
#include "daemon/renaming.h"
#include "daemon/status.h"
#include "daemon/stream.h"
#include "daemon/stream_request.h"

bool request_refuse(GError **error, enum protocol_error code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(PROTOCOL_ERROR, code, format, arguments));
    va_end(arguments);
    return false;
}

static bool read_field(const struct field *field, json_t *value, GError **error)
{
    switch (field->type) {
    case FIELD_FLAG:
        *(bool *)field->place = json_is_true(value);
        return json_is_boolean(value) || request_refuse(error, PROTOCOL_ERROR_BAD_REQUEST,
                                                        "%s must be true or false", field->name);
    case FIELD_NUMBER:
        *(int64_t *)field->place = json_integer_value(value);
        return (json_is_integer(value) && json_integer_value(value) >= field->least &&
                json_integer_value(value) <= field->most) ||
               request_refuse(error, PROTOCOL_ERROR_BAD_REQUEST,
                              "%s must be a whole number from %" PRId64 " to %" PRId64, field->name,
                              field->least, field->most);
    case FIELD_TEXT:
        *(const char **)field->place = json_string_value(value);
        return json_is_string(value) || request_refuse(error, PROTOCOL_ERROR_BAD_REQUEST,
                                                       "%s must be a string", field->name);
    default:
        *(json_t **)field->place = value;
        return true;
    }
}

bool request_read_fields(json_t *request, const struct field *fields, GError **error)
{
    const char *name;
    json_t *value;
    json_object_foreach(request, name, value)
    {
        const struct field *field = fields;
        while (field->name && !g_str_equal(field->name, name))
            field++;
        if (field->name
                ? !read_field(field, value, error)
                : !g_str_equal(name, "op") && !request_refuse(error, PROTOCOL_ERROR_BAD_REQUEST,
                                                              "unknown field '%.64s'", name))
            return false;
    }
    return true;
}

/* With no stream there is nothing to say: it may have ended as this request was on its way. */
static bool stop(struct session *session, json_t *request G_GNUC_UNUSED,
                 GError **error G_GNUC_UNUSED)
{
    if (session->stream)
        stream_stop(session->stream);
    return true;
}

static bool status(struct session *session, json_t *request G_GNUC_UNUSED,
                   GError **error G_GNUC_UNUSED)
{
    connection_send(session->connection, status_describe(session->server));
    return true;
}

static const struct operation {
    const char *name;
    bool (*run)(struct session *session, json_t *request, GError **error);
    bool streams;
} operations[] = {
    {"subscribe", request_subscribe, true},
    {"attach", request_attach, true},
    {"history", request_history, true},
    {"name", request_name, false},
    {"replay", inspection_replay, false},
    {"explain", inspection_explain, false},
    {"steps", inspection_steps, false},
    {"stop", stop, false},
    {"status", status, false},
};

static bool dispatch(struct session *session, json_t *request, GError **error)
{
    const char *name = json_string_value(json_object_get(request, "op"));
    g_autoptr(GString) known = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(operations); i++) {
        const struct operation *operation = &operations[i];
        g_string_append_printf(known, "%s%s", i ? ", " : "", operation->name);
        if (g_strcmp0(name, operation->name) != 0)
            continue;
        if (operation->streams && session->stream)
            return request_refuse(error, PROTOCOL_ERROR_BAD_REQUEST,
                                  "this connection has a stream already; stop it, or open another");
        return operation->run(session, request, error);
    }
    return request_refuse(error, PROTOCOL_ERROR_BAD_REQUEST, "\"op\" must be one of %s",
                          known->str);
}

void request_handle(struct session *session, json_t *request)
{
    g_autoptr(GError) error = NULL;
    if (!dispatch(session, request, &error))
        connection_send_error(session->connection, error);
}
