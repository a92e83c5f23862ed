#include "daemon/service/log.h"

#include <stdio.h>
#include <syslog.h>
#include <unistd.h>

#include "proto/text.h"

static GLogLevelFlags least_level;
static bool to_journal;

/* Messages hold names that clients and targets chose, so each is made one printable line. */
static void write_message(const char *domain, GLogLevelFlags level, const char *message, void *data)
{
    GLogLevelFlags severity = level & G_LOG_LEVEL_MASK;
    if (severity < G_LOG_LEVEL_WARNING) {
        g_log_default_handler(domain, level, message, data);
    } else if (severity <= least_level) {
        g_autofree char *line = text_printable(message);
        if (to_journal)
            fprintf(stderr, "<%d>%s\n", severity == G_LOG_LEVEL_WARNING ? LOG_WARNING : LOG_INFO,
                    line);
        else
            fprintf(stderr, "profd: %s\n", line);
    }
}

void log_init(bool quiet)
{
    least_level = quiet ? G_LOG_LEVEL_WARNING : G_LOG_LEVEL_MESSAGE;
    to_journal = g_getenv("JOURNAL_STREAM") && g_log_writer_is_journald(STDERR_FILENO);
    g_log_set_default_handler(write_message, NULL);
}
