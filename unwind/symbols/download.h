/* Debug files from debuginfod servers, fetched by children into debuginfod's usual cache. */
#pragma once

#include "unwind/symbols/child.h"

struct downloads;

/* `urls` is as in DEBUGINFOD_URLS. Returns NULL if it names no server. */
struct downloads *downloads_new(const char *urls, uint32_t wait_ms, struct child_usage *usage);
void downloads_free(struct downloads *downloads);

/*
 * Opens the debug file that has a build ID. Returns a descriptor, -EAGAIN if the download is
 * still under way after the wait, or -ENOENT. `downloads` and `build_id` may be NULL.
 */
int downloads_open(struct downloads *downloads, const char *build_id);

/* The child's side: writes the path of the downloaded file. */
int download_main(const char *build_id);
