#include "profctl/service/status.h"

/* A name that ends in _total is a counter's. A path that starts with a dot is under each kind. */
static const struct metric {
    const char *name, *path;
    double scale;
    const char *help;
} metrics[] = {
    {"uptime_seconds", "uptime_ms", 1e-3, "Time since the daemon started"},
    {"cpu_seconds_total", "cpu_ms", 1e-3, "CPU time of the daemon's processes"},
    {"cpu_limit_ratio", "cpu_limit", 1, "Share of the machine that the daemon may use"},
    {"memory_bytes", "memory_bytes", 1, "Private memory and rings of the daemon's processes"},
    {"memory_limit_bytes", "memory_limit", 1, "Memory above which caches are emptied"},
    {"problems", "problems", 1, "Problems that profctl status would list"},
    {"frequency_hertz", ".frequency", 1, "Present sampling rate of each CPU"},
    {"sampled_cpus", ".cpus", 1, "CPUs that have events open"},
    {"windows_total", ".windows", 1, "Windows closed"},
    {"samples_total", ".samples", 1, "Samples unwound"},
    {"incomplete_samples_total", ".incomplete", 1, "Samples whose stacks did not reach the root"},
    {"kernel_only_samples_total", ".kernel_only", 1, "Samples of tasks with no user stack"},
    {"lost_samples_total", ".lost", 1, "Samples dropped before they were unwound"},
    {"process_event_overflows_total", ".overflows", 1, "Times that process events were lost"},
    {"processes", ".processes", 1, "Processes tracked"},
    {"cache_files", "cache.files", 1, "Executable files known"},
    {"cache_loaded_files", "cache.loaded", 1, "Executable files with tables in memory"},
    {"cache_rules", "cache.rules", 1, "Unwinding rules in memory"},
    {"cache_bytes", "cache.bytes", 1, "Memory of the cache"},
    {"cache_evictions_total", "cache.evictions", 1, "Files unloaded to keep within the limit"},
    {"named_addresses_total", "naming.addresses", 1, "Addresses named"},
    {"debug_readers_total", "naming.children", 1, "Children started to read debug information"},
    {"debug_reader_cpu_seconds_total", "naming.child_cpu_ms", 1e-3, "CPU time of those children"},
    {"debug_reader_peak_bytes", "naming.child_peak_bytes", 1, "Memory of the largest of them"},
    {"history_bytes", "history.bytes", 1, "Size of the history's files"},
    {"history_oldest_timestamp_seconds", "history.oldest_ms", 1e-3, "Start of the oldest window"},
    {"history_stored_windows_total", "history.stored_windows", 1, "Windows stored"},
    {"history_failed_windows_total", "history.failed_windows", 1, "Windows that were not stored"},
    {"clients", "clients", 1, "Clients connected"},
    {"attachments", "attachments", 1, "Clients attached to a target"},
    {"refused_clients_total", "refused_clients", 1, "Clients turned away by max-clients"},
    {"missed_windows_total", "missed_windows", 1, "Windows dropped for clients that fell behind"},
};

static void write_sample(GString *out, const struct metric *metric, const char *labels,
                         const json_t *value)
{
    double number =
        json_is_array(value) ? (double)json_array_size(value) : json_number_value(value);
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    if (value)
        g_string_append_printf(out, "profd_%s%s %s\n", metric->name, labels,
                               g_ascii_formatd(text, sizeof text, "%.15g", number * metric->scale));
}

void status_write_prometheus(GString *out, const json_t *status)
{
    for (const struct metric *metric = metrics; metric < metrics + G_N_ELEMENTS(metrics);
         metric++) {
        g_autoptr(GString) samples = g_string_new(NULL);
        if (*metric->path == '.') {
            write_sample(samples, metric, "{kind=\"cpu\"}",
                         status_find(status_find(status, "continuous"), metric->path + 1));
            write_sample(samples, metric, "{kind=\"off-cpu\"}",
                         status_find(status_find(status, "off_cpu"), metric->path + 1));
        } else {
            write_sample(samples, metric, "", status_find(status, metric->path));
        }
        if (samples->len)
            g_string_append_printf(out, "# HELP profd_%s %s.\n# TYPE profd_%s %s\n%s", metric->name,
                                   metric->help, metric->name,
                                   g_str_has_suffix(metric->name, "_total") ? "counter" : "gauge",
                                   samples->str);
    }
}
