#include "profctl/service/push_labels.h"

#include <string.h>

/* Within Pyroscope's defaults. */
#define MAX_LABEL_BYTES 1024
#define MAX_USER_LABELS 20 /* of 30, beside ours */

bool push_label_parse(const char *text, json_t *labels, GError **error)
{
    g_auto(GStrv) pair = g_strsplit(text, "=", 2);
    const char *problem = NULL;
    if (!pair[0] || !pair[1] || !*pair[1])
        problem = "write NAME=VALUE";
    else if (strlen(text) > MAX_LABEL_BYTES || !g_utf8_validate(text, -1, NULL))
        problem = "a label is at most 1024 bytes of UTF-8";
    else if (!g_regex_match_simple("^(?!__)[A-Za-z_][A-Za-z0-9_]*\\z", pair[0], 0, 0))
        problem =
            "a name is letters, digits and underscores, and starts with neither a digit nor __";
    else if (json_object_get(labels, pair[0]))
        problem = "that name is given twice";
    else if (json_object_size(labels) == MAX_USER_LABELS)
        problem = "there can be at most 20 labels";
    if (problem)
        g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE, "--label %.80s: %s", text,
                    problem);
    else
        json_object_set_new(labels, pair[0], json_string(pair[1]));
    return !problem;
}

static char *without(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    return g_regex_replace_literal(regex, text, -1, 0, "", 0, NULL);
}

/* Leaves out what changes from run to run, since every value is a series that the server keeps. */
static char *service_name(const char *const *label)
{
    if (*label[LABEL_POD]) {
        /* Kubernetes makes its suffixes of these characters, which spell no words. */
        g_autofree char *workload = without(
            "(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?-[bcdfghjklmnpqrstvwxz2456789]{5}$|-\\d+$",
            label[LABEL_POD]);
        return g_strconcat(label[LABEL_NAMESPACE], "/", workload, NULL);
    }
    if (*label[LABEL_CONTAINER])
        return g_strdup_printf("container/%.12s", label[LABEL_CONTAINER]);
    if (*label[LABEL_UNIT])
        return without("(?<=.)(@.*|(-[a-z]?[0-9a-f]*\\d[0-9a-f]*)*\\.scope$|\\.service$)",
                       label[LABEL_UNIT]);
    return *label[LABEL_COMM] ? without("(?<=.)/.*", label[LABEL_COMM]) : g_strdup("unknown");
}

static void set_label(json_t *labels, const char *name, const char *value)
{
    g_autofree char *cut = g_utf8_make_valid(value, (gssize)strnlen(value, MAX_LABEL_BYTES));
    if (*cut)
        json_object_set_new(labels, name, json_string(cut));
}

json_t *push_labels_of_task(const struct profile *window, uint32_t task)
{
    const char *label[LABEL_COUNT];
    for (size_t i = 0; i < LABEL_COUNT; i++)
        label[i] = profile_get_string(window, profile_get_task(window, task)->labels[i]);
    const struct profile_info *info = profile_get_info(window);
    g_autofree char *service = service_name(label);

    json_t *labels = json_object();
    set_label(labels, "__name__", info->kind == PROFILE_CPU ? "process_cpu" : "off_cpu");
    set_label(labels, "service_name", service);
    set_label(labels, "host", profile_get_string(window, info->host));
    set_label(labels, "namespace", label[LABEL_NAMESPACE]);
    set_label(labels, "pod", label[LABEL_POD]);
    set_label(labels, "container", label[LABEL_CONTAINER_NAME]);
    if (g_str_has_suffix(label[LABEL_UNIT], ".service") && !strchr(label[LABEL_UNIT], '@'))
        set_label(labels, "unit", label[LABEL_UNIT]);
    return labels;
}
