/* Finds the binaries that a recording names, and uses only those that are what it ran. */
#pragma once

#include "collectors/perf_header.h"
#include "collectors/process_event.h"
#include "daemon/code.h"
#include "daemon/pipeline.h"

struct recorded_files;

/* `header` may still be filling, and must outlive the result. */
struct recorded_files *recorded_files_new(struct pipeline *pipeline, const struct config *config,
                                          const struct perf_header *header);
void recorded_files_free(struct recorded_files *files);

/* Returns NULL for anonymous memory. The result lasts as long as `files`. */
struct code *recorded_files_find(struct recorded_files *files, const struct memory_map *map);

/* Why `code` has no DSO, as a sentence for the user. Returns it only the first time. */
char *recorded_files_take_problem(struct recorded_files *files, const struct code *code);

/* Whether the recording was made with this host's files and the kernel release that runs now. */
bool recorded_files_are_local(const struct recorded_files *files);
