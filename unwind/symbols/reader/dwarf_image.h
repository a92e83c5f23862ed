/*
 * Opens a file's DWARF without reading it. libdw would inflate every section at once, so it is
 * given an ELF image in memory whose sections are mapped or lazy. The image has no links to other
 * files, so libdw opens none. It lasts until the child exits.
 */
#pragma once

#include <elfutils/libdw.h>

/* NULL if `fd` has no DWARF. */
Dwarf *dwarf_image_open(int fd);

/* The contents of a section such as ".debug_aranges". Sets `*size` to 0 if there is none. */
const uint8_t *dwarf_image_section(Dwarf *dwarf, const char *name, size_t *size);
