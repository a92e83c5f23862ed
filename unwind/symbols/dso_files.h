/* The files that a DSO's names come from: its own, a separate debug file, and a dwz file. */
#pragma once

#include "unwind/dso.h"
#include "unwind/symbols/download.h"
#include "unwind/symbols/elf_file.h"

struct dso_files {
    int debug_fd, supplement_fd; /* negative until found */
    bool complete;
    int64_t look_again_us;
};

#define DSO_FILES_INIT ((struct dso_files){.debug_fd = -1, .supplement_fd = -1})

void dso_files_close(struct dso_files *files);

/* Looks for what is missing, unless it has just done so. Returns whether it found anything. */
bool dso_files_refresh(struct dso_files *files, struct dso *dso, struct downloads *downloads);

/* Each is NULL if there is no such file, or if it has been overwritten. */
struct elf_file *dso_files_open_binary(struct dso *dso);
struct elf_file *dso_files_open_debug(const struct dso_files *files, struct dso *dso);
