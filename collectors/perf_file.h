/* Reads what `perf record` wrote, plain, compressed or piped, as one more collector. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "collectors/perf_header.h"
#include "collectors/record_queue.h"

enum perf_file_end {
    PERF_FILE_WHOLE,
    PERF_FILE_CUT_SHORT, /* what could be read was delivered */
    PERF_FILE_UNREADABLE,
};

/*
 * Delivers the kernel's records in order of time, and fills in `header` before they need it. A
 * regular file is read from its start. From a pipe, the eight bytes of magic have been read
 * already.
 */
enum perf_file_end perf_file_read(int fd, struct perf_header *header, record_fn *deliver,
                                  void *context, GError **error);
