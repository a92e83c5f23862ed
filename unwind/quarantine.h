/*
 * Sets aside a binary that crashes or hangs a parser, ours or a library's. The memory of a process
 * cannot be trusted after that, so it notes the file and dies; its successor leaves the file
 * unread.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

struct dso;

#define QUARANTINE_FILE "set-aside"
/* One step of parsing that takes twice this much CPU time is sure to count as a hang. */
#define QUARANTINE_TICK_MS 15000

/*
 * Reads the notes in a directory, and takes the handling of fatal signals and of SIGPROF. Takes
 * `directory_fd`; if it is negative, the file is only named on standard error. Call it once, before
 * there are threads.
 */
void quarantine_start(int directory_fd, unsigned tick_ms);

bool quarantine_holds(const struct stat *file);

/* "PATH" or "PATH and 2 more" for the latest files that were set aside, or NULL if none was. */
const char *quarantine_summary(void);

/*
 * A thread parses `dso` between these two, which make no system call after a thread's first. They
 * may nest, and each call is a sign of progress.
 */
void quarantine_enter(const struct dso *dso);
void quarantine_leave(void);
