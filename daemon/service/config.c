#include "daemon/service/config.h"

#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/service/setting.h"
#include "proto/client.h"

#define MAX_FILE_BYTES (1 << 20)
#define KB 1024.0
#define MB (KB * KB)
#define DAY_MS 86400e3
#define FIELD(name) offsetof(struct config, name)

/* clang-format off */
static const struct setting settings[] = {
    {"socket", SETTING_PATH, FIELD(socket), DEFAULT_SOCKET, .needs_restart = true,
     .argument = "PATH", .help = "Listen here"},
    {"user", SETTING_TEXT, FIELD(user), "profd", .needs_restart = true},
    {"group", SETTING_TEXT, FIELD(group), "profd", .needs_restart = true},
    {"continuous", SETTING_BOOL, FIELD(continuous), "yes", .needs_restart = true},
    {"off-cpu", SETTING_BOOL, FIELD(off_cpu), "no", .needs_restart = true},
    {"bpf", SETTING_BOOL, FIELD(bpf), "yes", .needs_restart = true},
    {"cgroup", SETTING_PATH, FIELD(cgroup), "", .needs_restart = true,
     .argument = "PATH", .help = "Sample this cgroup's directory, not the whole machine"},
    {"frequency", SETTING_COUNT, FIELD(frequency), "99", 1, 100000, .letter = 'F',
     .argument = "HZ", .help = "Samples a second on each CPU (99)"},
    {"interval", SETTING_DURATION, FIELD(interval_ms), "10s", 100, 3600e3,
     .argument = "DURATION", .help = "The length of a window (10s)"},
    {"sysroot", SETTING_PATH, FIELD(sysroot), "", .needs_restart = true,
     .argument = "DIR", .help = "Look for a recording's binaries under DIR"},
    {"debug-dir", SETTING_PATH, FIELD(debug_dir), "", .needs_restart = true,
     .argument = "DIR", .help = "Also look for debug files in DIR"},
    {"debuginfod-urls", SETTING_TEXT, FIELD(debuginfod_urls), "", .needs_restart = true},
    {"kubelet-log-dir", SETTING_PATH, FIELD(kubelet_log_dir), .fallback = "/var/log"},
    {"history", SETTING_BOOL, FIELD(history), "yes", .needs_restart = true},
    {"state-dir", SETTING_PATH, FIELD(state_dir), DEFAULT_STATE_DIR, .needs_restart = true,
     .argument = "DIR", .help = "Keep history in DIR"},
    {"history-max-age", SETTING_DURATION, FIELD(history_max_age_ms), "7d", .min = 1000,
     .max = 3650 * DAY_MS},
    {"history-max-size", SETTING_SIZE, FIELD(history_max_bytes), "512M", .min = MB, .max = MB * MB},
    {"cpu-limit", SETTING_PERCENT, FIELD(cpu_limit), "2%", .min = 0.001, .max = 100},
    {"memory-limit", SETTING_SIZE, FIELD(memory_limit), "", .min = 16 * MB, .max = MB * MB},
    {"attach", SETTING_CHOICE, FIELD(attach), "any", .choices = "no own any"},
    {"max-clients", SETTING_COUNT, FIELD(max_clients), "64", .min = 1, .max = 1000},
    {"max-attachments", SETTING_COUNT, FIELD(max_attachments), "4", .min = 1, .max = 64},
    {"max-attach-frequency", SETTING_COUNT, FIELD(max_attach_frequency), "10000", .min = 1,
     .max = 100000},
    {"max-request-rate", SETTING_COUNT, FIELD(max_request_rate), "100", .min = 1, .max = 1e6},
    {"max-client-buffer", SETTING_SIZE, FIELD(max_client_buffer), "8M", .min = 4 * KB,
     .max = KB * MB},
};
/* clang-format on */

struct command_line {
    char *values[G_N_ELEMENTS(settings)];
    char *file;
    int private_fd;
    gboolean no_bpf, check, version;
};

static void command_line_clear(struct command_line *line)
{
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        g_free(line->values[i]);
    g_free(line->file);
}

static bool command_line_parse(struct command_line *line, char **argv, GError **error)
{
    g_autoptr(GOptionContext) context = g_option_context_new("- the sampling profiler's daemon");
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        const struct setting *s = &settings[i];
        const GOptionEntry entry[] = {
            {s->name, s->letter, 0, G_OPTION_ARG_FILENAME, &line->values[i], s->help, s->argument},
            G_OPTION_ENTRY_NULL};
        if (s->help)
            g_option_context_add_main_entries(context, entry, NULL);
    }
    const GOptionEntry others[] = {
        {"no-bpf", 0, 0, G_OPTION_ARG_NONE, &line->no_bpf, "Load no BPF programs", NULL},
        {"config", 0, 0, G_OPTION_ARG_FILENAME, &line->file, "Read settings from FILE", "FILE"},
        {"check", 0, 0, G_OPTION_ARG_NONE, &line->check, "Check the settings and exit", NULL},
        {"private", 0, 0, G_OPTION_ARG_INT, &line->private_fd,
         "Serve one connected socket, and exit when it closes", "FD"},
        {"version", 0, 0, G_OPTION_ARG_NONE, &line->version, "Print the version and exit", NULL},
        G_OPTION_ENTRY_NULL};
    g_option_context_add_main_entries(context, others, NULL);

    g_auto(GStrv) rest = g_strdupv(argv);
    if (!g_option_context_parse_strv(context, &rest, error))
        return false;
    if (rest[1])
        return setting_fail(error, "unexpected argument \"%s\"; see profd --help", rest[1]);
    if (line->version) {
        puts("profd " PACKAGE_VERSION);
        exit(EXIT_SUCCESS);
    }
    return true;
}

static bool apply_command_line(struct config *config, const struct command_line *line,
                               GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        const char *value = line->values[i];
        g_autofree char *absolute = NULL;
        if (value && *value && settings[i].type == SETTING_PATH)
            value = absolute = g_canonicalize_filename(value, NULL);
        if (value && !setting_parse(&settings[i], value, config, error)) {
            g_prefix_error(error, "--%s: ", settings[i].name);
            return false;
        }
    }
    config->bpf &= !line->no_bpf;
    config->check = line->check;
    return true;
}

/* People write max-clients, max_clients and MaxClients for the same thing. */
static bool same_name(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "-_");
        b += strspn(b, "-_");
        if (!*a || g_ascii_tolower(*a) != g_ascii_tolower(*b))
            return !*a && !*b;
    }
}

/* `set_on` has, for each setting, the line that set it. */
static bool apply_line(struct config *config, char *text, unsigned number, unsigned *set_on,
                       GError **error)
{
    g_strstrip(text);
    if (!*text || *text == '#' || *text == ';')
        return true;
    if (*text == '[')
        return setting_fail(error, "this file has no sections; remove \"%.40s\"", text);
    char *equals = strchr(text, '=');
    if (!equals)
        return setting_fail(error, "expected NAME = VALUE, not \"%.40s\"", text);
    *equals = '\0';
    g_strchomp(text);

    size_t i = 0;
    while (i < G_N_ELEMENTS(settings) && !same_name(settings[i].name, text))
        i++;
    if (i == G_N_ELEMENTS(settings))
        return setting_fail(error, "unknown setting \"%.40s\"; see profd.conf(5)", text);
    if (set_on[i])
        return setting_fail(error, "%s is already set on line %u", settings[i].name, set_on[i]);
    set_on[i] = number;

    g_autofree char *value = setting_unquote(equals + 1, error);
    if (value && setting_parse(&settings[i], value, config, error))
        return true;
    g_prefix_error(error, "%s: ", settings[i].name);
    return false;
}

static char *read_text(const char *path, GError **error)
{
    g_autofree char *bytes = g_malloc0(MAX_FILE_BYTES + 2);
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(bytes, 1, MAX_FILE_BYTES + 1, file) : 0;
    int cause = !file || ferror(file) ? errno : 0;
    if (file)
        fclose(file);
    if (cause || size > MAX_FILE_BYTES) {
        setting_fail(error, "cannot read %s: %s", path,
                     cause ? g_strerror(cause) : "it is larger than 1 MB");
        return NULL;
    }
    if (strlen(bytes) != size) {
        setting_fail(error, "%s holds NUL bytes, as UTF-16 does; save it as UTF-8", path);
        return NULL;
    }
    /* Editors add the first, and text pasted from a page brings the second. */
    GString *text = g_string_new(bytes);
    g_string_replace(text, "\uFEFF", "", 0);
    g_string_replace(text, "\u00A0", " ", 0);
    return g_string_free(text, false);
}

static bool apply_file(struct config *config, GError **error)
{
    g_autofree char *text = read_text(config->file, error);
    if (!text)
        return false;
    unsigned set_on[G_N_ELEMENTS(settings)] = {0};
    g_auto(GStrv) lines = g_strsplit(text, strchr(text, '\n') ? "\n" : "\r", 0);
    for (unsigned i = 0; lines[i]; i++) {
        if (!apply_line(config, lines[i], i + 1, set_on, error)) {
            g_prefix_error(error, "%s:%u: ", config->file, i + 1);
            return false;
        }
    }
    return true;
}

static char *find_file(void)
{
    static const char *const paths[] = {"/etc/profd/profd.conf", SYSCONFDIR "/profd/profd.conf"};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        if (g_file_test(paths[i], G_FILE_TEST_EXISTS))
            return g_strdup(paths[i]);
    return NULL;
}

static bool fill(struct config *config, const struct command_line *line, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        if (*settings[i].fallback)
            setting_parse(&settings[i], settings[i].fallback, config, NULL);
    config->memory_limit = config_default_memory_limit(sysconf(_SC_NPROCESSORS_CONF));
    config->private_fd = line->private_fd;
    const char *urls = g_getenv("DEBUGINFOD_URLS");
    if (urls && urls[strspn(urls, " ")])
        config->debuginfod_urls = g_strdup(urls);

    if (line->private_fd >= 0) {
        config->continuous = config->history = false;
        g_clear_pointer(&config->state_dir, g_free);
    } else {
        config->file = line->file ? g_canonicalize_filename(line->file, NULL) : find_file();
    }
    if (config->file && !apply_file(config, error))
        return false;
    return apply_command_line(config, line, error);
}

struct config *config_load(char **argv, GError **error)
{
    struct command_line line = {.private_fd = -1};
    g_autoptr(Config) config = g_new0(struct config, 1);
    config->argv = argv;
    bool ok = command_line_parse(&line, argv, error) && fill(config, &line, error);
    command_line_clear(&line);
    return ok ? g_steal_pointer(&config) : NULL;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        setting_clear(&settings[i], config);
    g_free(config->file);
    g_free(config);
}

bool config_reload(struct config *config, GString *unchanged, GError **error)
{
    g_autoptr(Config) next = config_load(config->argv, error);
    if (!next)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        if (!settings[i].needs_restart)
            setting_copy(&settings[i], next, config);
        else if (!setting_equal(&settings[i], next, config))
            g_string_append_printf(unchanged, "%s%s", unchanged->len ? ", " : "", settings[i].name);
    }
    return true;
}
