/*
 * profd's settings: defaults, overridden by the configuration file, overridden by the command
 * line. Only the main thread may read those that a reload can change.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define DEFAULT_STATE_DIR "/var/lib/profd"

/* What a member of the group may attach to. Root may attach to anything unless it is ATTACH_NO. */
enum attach_policy {
    ATTACH_NO,
    ATTACH_OWN,
    ATTACH_ANY,
};

/* A string is NULL where there is none. */
struct config {
    char **argv;
    char *file;     /* the one that was read */
    int private_fd; /* serve this connected socket alone, and exit with it; else -1 */
    bool check;     /* only say whether the settings are valid */

    char *socket, *user, *group;

    bool continuous, off_cpu, bpf;
    char *cgroup;
    unsigned frequency;
    int64_t interval_ms;

    char *sysroot, *debug_dir, *debuginfod_urls, *kubelet_log_dir;

    bool history;
    char *state_dir; /* a private daemon has one only to read a copy of a history */
    int64_t history_max_age_ms;
    uint64_t history_max_bytes;

    double cpu_limit;      /* as a fraction of the whole machine */
    uint64_t memory_limit; /* bytes */

    enum attach_policy attach;
    unsigned max_clients, max_attachments, max_attach_frequency, max_request_rate;
    uint64_t max_client_buffer;
};

/* `argv` is main's, and is kept for reloads. --help and --version print and exit. */
struct config *config_load(char **argv, GError **error);
void config_free(struct config *config);

typedef struct config Config;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_free)

/*
 * Reads the file again, and changes nothing if that fails. Settings that only a restart can change
 * stay, strings and all; those that differ are named in `unchanged`.
 */
bool config_reload(struct config *config, GString *unchanged, GError **error);

/* A CPU's share covers its rings, those of one attach, and the processes and files of its load. */
static inline uint64_t config_default_memory_limit(uint64_t cpus)
{
    return (256 + 6 * cpus) << 20;
}
