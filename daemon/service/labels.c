#include "daemon/service/labels.h"

#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

#define CONTAINER_ID_LENGTH 64
#define POD_UID_LENGTH 36
/* Names outlive their files by the longest window, for processes that end within it. */
#define NAMES_KEPT_US G_TIME_SPAN_HOUR

struct cgroup_parts {
    char unit[256];
    char container[CONTAINER_ID_LENGTH + 1];
    char pod_uid[POD_UID_LENGTH + 1];
};

struct pod_names {
    char *namespace, *pod, *container;
    int64_t seen_us;
};

struct kubelet_folder {
    const char *name;
    void (*read_entry)(char *entry);
    struct timespec changed;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of everything below */
static char *log_dir;
static GHashTable *names; /* container ID or pod UID to struct pod_names */

static void pod_names_free(void *data)
{
    struct pod_names *entry = data;
    g_free(entry->namespace);
    g_free(entry->pod);
    g_free(entry->container);
    g_free(entry);
}

static void remember(const char *key, const char *namespace, const char *pod, const char *container)
{
    struct pod_names entry = {g_strdup(namespace), g_strdup(pod), g_strdup(container),
                              g_get_monotonic_time()};
    g_hash_table_replace(names, g_strdup(key), g_memdup2(&entry, sizeof entry));
}

/* POD_NAMESPACE_CONTAINER-ID.log. Kubernetes allows no underscore in a name. */
static void read_container_entry(char *entry)
{
    char *id = strrchr(entry, '-');
    if (!id || strlen(id + 1) != CONTAINER_ID_LENGTH + strlen(".log"))
        return;
    *id++ = '\0';
    id[CONTAINER_ID_LENGTH] = '\0';
    g_auto(GStrv) fields = g_strsplit(entry, "_", 0);
    if (g_strv_length(fields) == 3)
        remember(id, fields[1], fields[0], fields[2]);
}

/* NAMESPACE_POD_UID */
static void read_pod_entry(char *entry)
{
    g_auto(GStrv) fields = g_strsplit(entry, "_", 0);
    if (g_strv_length(fields) == 3)
        remember(fields[2], fields[0], fields[1], NULL);
}

static struct kubelet_folder folders[] = {
    {.name = "containers", .read_entry = read_container_entry},
    {.name = "pods", .read_entry = read_pod_entry},
};

static gboolean is_stale(G_GNUC_UNUSED void *key, void *value, G_GNUC_UNUSED void *data)
{
    return g_get_monotonic_time() - ((struct pod_names *)value)->seen_us > NAMES_KEPT_US;
}

static char *folder_path(const struct kubelet_folder *folder)
{
    return g_build_filename(log_dir ? log_dir : "/var/log", folder->name, NULL);
}

/* A folder changed within the last tick of the file system's clock may change again unseen. */
static bool folder_changed(struct kubelet_folder *folder)
{
    g_autofree char *path = folder_path(folder);
    struct stat st;
    if (stat(path, &st) < 0 || memcmp(&st.st_mtim, &folder->changed, sizeof st.st_mtim) == 0)
        return false;
    if (g_get_real_time() / G_USEC_PER_SEC > st.st_mtim.tv_sec + 1)
        folder->changed = st.st_mtim;
    return true;
}

static void refresh_names(void)
{
    bool changed = false;
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++)
        changed |= folder_changed(&folders[i]);
    if (!changed)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *path = folder_path(&folders[i]);
        g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);
        for (const char *name; dir && (name = g_dir_read_name(dir));) {
            g_autofree char *entry = g_strdup(name);
            folders[i].read_entry(entry);
        }
    }
    g_hash_table_foreach_remove(names, is_stale, NULL);
}

/* A pod's sandbox has no log, so it gets the pod's names alone. Call with the lock held. */
static const struct pod_names *find_names(const struct cgroup_parts *parts)
{
    if (!*parts->pod_uid && !*parts->container)
        return NULL;
    if (!names)
        names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, pod_names_free);
    if (!g_hash_table_contains(names, *parts->container ? parts->container : parts->pod_uid))
        refresh_names();
    const struct pod_names *found = g_hash_table_lookup(names, parts->container);
    return found ? found : g_hash_table_lookup(names, parts->pod_uid);
}

/* ID, RUNTIME-ID, RUNTIME-ID.scope or SLICE:RUNTIME:ID. conmon runs beside its container. */
static void match_container(const char *name, struct cgroup_parts *parts)
{
    size_t length = strlen(name) - (g_str_has_suffix(name, ".scope") ? strlen(".scope") : 0);
    if (length < CONTAINER_ID_LENGTH || strstr(name, "conmon-"))
        return;
    const char *id = name + length - CONTAINER_ID_LENGTH;
    if (strspn(id, "0123456789abcdef") == CONTAINER_ID_LENGTH &&
        (id == name || id[-1] == '-' || id[-1] == ':'))
        g_strlcpy(parts->container, id, sizeof parts->container);
}

/* podUID, or kubepods-QOS-podUID.slice with underscores for dashes. A static pod's is 32 digits. */
static void match_pod(const char *name, struct cgroup_parts *parts)
{
    const char *uid = g_strrstr(name, "pod");
    if (!uid || (uid != name && uid[-1] != '-'))
        return;
    uid += strlen("pod");
    size_t length = strspn(uid, "0123456789abcdef-_");
    if (length == 32 || length == POD_UID_LENGTH) {
        g_strlcpy(parts->pod_uid, uid, length + 1);
        g_strdelimit(parts->pod_uid, "_", '-');
    }
}

static bool is_unit(const char *name)
{
    static const char *const types[] = {".service", ".scope", ".socket", ".mount", ".swap", NULL};
    const char *type = strrchr(name, '.');
    return type && g_strv_contains(types, type);
}

/* The outermost match wins: what lies below a unit or a container is named by its own processes. */
static struct cgroup_parts split_cgroup(const char *cgroup)
{
    struct cgroup_parts parts = {0};
    g_auto(GStrv) path = g_strsplit(cgroup, "/", 0);
    bool in_slices = true;
    for (char **name = path; *name && !*parts.container; name++) {
        if (!**name)
            continue;
        /* systemd puts an underscore before a name that could clash with the kernel's files. */
        if (in_slices && is_unit(*name))
            g_strlcpy(parts.unit, *name + (**name == '_'), sizeof parts.unit);
        in_slices &= g_str_has_suffix(*name, ".slice");
        match_pod(*name, &parts);
        match_container(*name, &parts);
    }
    return parts;
}

/* In hybrid mode a runtime may move a container in the v1 trees alone. */
static int hierarchy_rank(const char *controllers, const char *path)
{
    if (strcmp(path, "/") == 0)
        return 1;
    if (strcmp(controllers, "name=systemd") == 0)
        return 4;
    return *controllers ? 2 : 3;
}

char *labels_cgroup_path(const char *proc_cgroup)
{
    g_auto(GStrv) lines = g_strsplit(proc_cgroup, "\n", 0);
    char *best = NULL;
    int best_rank = 0;
    for (char **line = lines; *line; line++) {
        char *controllers = strchr(*line, ':');
        char *path = controllers ? strchr(++controllers, ':') : NULL;
        if (!path)
            continue;
        *path++ = '\0';
        if (hierarchy_rank(controllers, path) > best_rank) {
            best_rank = hierarchy_rank(controllers, path);
            best = path;
        }
    }
    if (!best)
        return NULL;
    if (g_str_has_suffix(best, " (deleted)"))
        *strrchr(best, ' ') = '\0';

    struct cgroup_parts parts = split_cgroup(best);
    pthread_mutex_lock(&lock);
    find_names(&parts);
    pthread_mutex_unlock(&lock);
    return g_strdup(best);
}

void labels_fill(const char *cgroup, struct profile *profile, struct profile_task *task)
{
    if (!cgroup)
        return;
    struct cgroup_parts parts = split_cgroup(cgroup);
    task->labels[LABEL_CGROUP] = profile_add_string(profile, cgroup);
    task->labels[LABEL_UNIT] = profile_add_string(profile, parts.unit);
    task->labels[LABEL_CONTAINER] = profile_add_string(profile, parts.container);

    pthread_mutex_lock(&lock);
    const struct pod_names *found = find_names(&parts);
    if (found) {
        task->labels[LABEL_NAMESPACE] = profile_add_string(profile, found->namespace);
        task->labels[LABEL_POD] = profile_add_string(profile, found->pod);
        task->labels[LABEL_CONTAINER_NAME] = profile_add_string(profile, found->container);
    }
    pthread_mutex_unlock(&lock);
}

void labels_set_kubelet_log_dir(const char *directory)
{
    pthread_mutex_lock(&lock);
    g_free(log_dir);
    log_dir = g_strdup(directory);
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++)
        folders[i].changed = (struct timespec){0};
    pthread_mutex_unlock(&lock);
}
