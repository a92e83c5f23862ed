/* Separate debug files, looked for in the file system that a DSO came from and nowhere else. */
#pragma once

#include "unwind/dso.h"
#include "unwind/symbols/elf_file.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

/*
 * Opens the DSO's debug file, by build ID and then by .gnu_debuglink. A file is taken only if it
 * was made from this very build and has symbols or debug sections. Returns a descriptor, which the
 * caller closes, or -ENOENT. Takes no lock of the DSO.
 */
int debug_file_open(struct dso *dso);

/* Where the debug file with a build ID belongs. NULL if `build_id` is. */
char *debug_file_path(const char *build_id);

/* The build ID of the dwz file that `file` refers to, in hexadecimal, or NULL. */
char *debug_file_supplement_id(const struct elf_file *file);

/* Opens the dwz file that `file`, the DSO or its debug file, refers to. Returns as above. */
int debug_file_open_supplement(struct dso *dso, const struct elf_file *file);

/* Whether `fd` is an ELF file with this build ID, and with symbols or debug sections. */
bool debug_file_has_id(int fd, const char *build_id);

bool debug_file_has_dwarf(const struct elf_file *file);
