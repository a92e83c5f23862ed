#include "proto/filter.h"

#include <inttypes.h>
#include <string.h>

#define KERNEL_COMM_LENGTH 15
#define MAX_LISTED 30

static const char *task_label(const struct profile *profile, const struct profile_task *task,
                              enum profile_label label)
{
    return profile_get_string(profile, task->labels[label]);
}

static bool name_matches(const char *pattern, const char *name)
{
    return *name && g_pattern_match_simple(pattern, name);
}

static bool comm_matches(const char *wanted, const struct profile *profile,
                         const struct profile_task *task)
{
    const char *comm = task_label(profile, task, LABEL_COMM);
    return name_matches(wanted, comm) ||
           (strlen(comm) == KERNEL_COMM_LENGTH && g_str_has_prefix(wanted, comm));
}

static bool unit_matches(const char *wanted, const struct profile *profile,
                         const struct profile_task *task)
{
    const char *unit = task_label(profile, task, LABEL_UNIT);
    g_autofree char *service = g_strconcat(wanted, ".service", NULL);
    return name_matches(wanted, unit) || name_matches(service, unit);
}

static bool cgroup_matches(const char *wanted, const struct profile *profile,
                           const struct profile_task *task)
{
    static const char mount[] = "/sys/fs/cgroup";
    const char *cgroup = task_label(profile, task, LABEL_CGROUP);
    if (!*cgroup)
        return false;
    if (g_str_has_prefix(wanted, mount))
        wanted += strlen(mount);
    g_autofree char *pattern = g_build_path("/", "/", wanted, "*", NULL);
    g_autofree char *directory = g_build_path("/", "/", cgroup, "/", NULL);
    return name_matches(pattern, directory);
}

static bool container_matches(const char *wanted, const struct profile *profile,
                              const struct profile_task *task)
{
    return g_str_has_prefix(task_label(profile, task, LABEL_CONTAINER), wanted) ||
           name_matches(wanted, task_label(profile, task, LABEL_CONTAINER_NAME));
}

static bool pod_matches(const char *wanted, const struct profile *profile,
                        const struct profile_task *task)
{
    const char *pod = task_label(profile, task, LABEL_POD);
    if (!*pod || !strchr(wanted, '/'))
        return name_matches(wanted, pod);
    g_autofree char *full = g_strconcat(task_label(profile, task, LABEL_NAMESPACE), "/", pod, NULL);
    return name_matches(wanted, full);
}

static const struct field {
    enum profile_label label;
    size_t offset;
    bool (*matches)(const char *, const struct profile *, const struct profile_task *);
} fields[] = {
    {LABEL_COMM, offsetof(struct filter, comm), comm_matches},
    {LABEL_UNIT, offsetof(struct filter, unit), unit_matches},
    {LABEL_CGROUP, offsetof(struct filter, cgroup), cgroup_matches},
    {LABEL_CONTAINER, offsetof(struct filter, container), container_matches},
    {LABEL_POD, offsetof(struct filter, pod), pod_matches},
};

#define FIELDS_END (fields + G_N_ELEMENTS(fields))
#define FIELD_VALUE(filter, field) G_STRUCT_MEMBER(char *, filter, (field)->offset)

void filter_clear(struct filter *filter)
{
    for (const struct field *field = fields; field < FIELDS_END; field++)
        g_free(FIELD_VALUE(filter, field));
    *filter = (struct filter){0};
}

bool filter_selects_tasks(const struct filter *filter)
{
    if (!filter)
        return false;
    for (const struct field *field = fields; field < FIELDS_END; field++)
        if (FIELD_VALUE(filter, field))
            return true;
    return filter->pid != 0;
}

bool filter_matches_kind(const struct filter *filter, enum profile_kind kind)
{
    return !filter || !filter->has_kind || filter->kind == kind;
}

bool filter_matches(const struct filter *filter, const struct profile *profile, uint32_t task)
{
    if (!filter)
        return true;
    const struct profile_task *found = profile_get_task(profile, task);
    for (const struct field *field = fields; field < FIELDS_END; field++) {
        const char *wanted = FIELD_VALUE(filter, field);
        if (wanted && !field->matches(wanted, profile, found))
            return false;
    }
    return !filter->pid || filter->pid == found->pid;
}

json_t *filter_to_json(const struct filter *filter)
{
    json_t *json = json_object();
    if (filter->pid)
        json_object_set_new(json, "pid", json_integer(filter->pid));
    for (const struct field *field = fields; field < FIELDS_END; field++) {
        if (FIELD_VALUE(filter, field)) {
            g_autofree char *valid = g_utf8_make_valid(FIELD_VALUE(filter, field), -1);
            json_object_set_new(json, profile_label_name(field->label), json_string(valid));
        }
    }
    if (filter->has_kind)
        json_object_set_new(json, "kind", json_string(profile_kind_name(filter->kind)));
    return json;
}

static bool reject(GError **error, const char *key, const char *problem)
{
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL, "the filter \"%s\" %s", key, problem);
    return false;
}

static bool read_member(struct filter *filter, const char *key, const json_t *value, GError **error)
{
    if (strcmp(key, "pid") == 0) {
        json_int_t pid = json_integer_value(value);
        filter->pid = (uint32_t)pid;
        return (pid > 0 && pid <= INT32_MAX) || reject(error, key, "must be a process ID");
    }
    if (strcmp(key, "kind") == 0) {
        filter->has_kind = true;
        return profile_kind_parse(json_string_value(value), &filter->kind, error);
    }
    for (const struct field *field = fields; field < FIELDS_END; field++) {
        if (strcmp(key, profile_label_name(field->label)) == 0) {
            FIELD_VALUE(filter, field) = g_strdup(json_string_value(value));
            return json_string_length(value) > 0 || reject(error, key, "must be a name");
        }
    }
    return reject(error, key, "is not one of pid, comm, unit, cgroup, container, pod and kind");
}

bool filter_from_json(const json_t *json, struct filter *filter, GError **error)
{
    if (json && !json_is_object(json)) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL, "a filter must be an object");
        return false;
    }
    struct filter read = {0};
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)json, key, value)
    {
        if (!read_member(&read, key, value, error)) {
            filter_clear(&read);
            return false;
        }
    }
    *filter = read;
    return true;
}

static int compare_text(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    return strverscmp(a, b);
}

/* Lists the values that tasks have for `field`, or their PIDs if it is NULL. */
static void list_present(GString *message, const struct profile *profile, const struct field *field)
{
    g_autoptr(GTree) values = g_tree_new_full(compare_text, NULL, g_free, NULL);
    for (uint32_t id = 1; id < profile_sizes(profile).tasks; id++) {
        const struct profile_task *task = profile_get_task(profile, id);
        const char *text = task_label(profile, task, field ? field->label : LABEL_COMM);
        if (field && *text)
            g_tree_insert(values, g_strdup(text), NULL);
        else if (!field && task->pid)
            g_tree_insert(values, g_strdup_printf("%" PRIu32 " (%s)", task->pid, text), NULL);
    }

    g_string_append_printf(message,
                           "; %s present:", field ? profile_label_name(field->label) : "pid");
    int listed = 0;
    for (GTreeNode *node = g_tree_node_first(values); node && listed < MAX_LISTED;
         node = g_tree_node_next(node))
        g_string_append_printf(message, "%s %s", listed++ ? "," : "",
                               (char *)g_tree_node_key(node));
    if (!listed)
        g_string_append(message, " none");
    if (g_tree_nnodes(values) > listed)
        g_string_append_printf(message, " and %d more", g_tree_nnodes(values) - listed);
}

void filter_set_no_match_error(const struct filter *filter, const struct profile *present,
                               GError **error)
{
    g_autoptr(GString) message = g_string_new("no samples match");
    if (filter->pid)
        g_string_append_printf(message, " --pid %" PRIu32, filter->pid);
    for (const struct field *field = fields; field < FIELDS_END; field++)
        if (FIELD_VALUE(filter, field))
            g_string_append_printf(message, " --%s %s", profile_label_name(field->label),
                                   FIELD_VALUE(filter, field));
    if (filter->has_kind)
        g_string_append_printf(message, " --kind %s", profile_kind_name(filter->kind));

    if (filter->pid)
        list_present(message, present, NULL);
    for (const struct field *field = fields; field < FIELDS_END; field++)
        if (FIELD_VALUE(filter, field))
            list_present(message, present, field);
    g_set_error_literal(error, G_FILE_ERROR, G_FILE_ERROR_NOENT, message->str);
}
