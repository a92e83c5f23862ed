/* A unit's table of files and lines. */
#pragma once

#include <elfutils/libdw.h>

struct source_position {
    uint32_t file, line; /* `line` is 0 if unknown */
};

struct line_table;

/* NULL if the unit has none. The other functions accept that. */
struct line_table *line_table_open(Dwarf_Die *unit);
void line_table_close(struct line_table *table);

/* Sets the positions of those of the ascending `addresses` that the table covers. */
void line_table_find(struct line_table *table, const uint64_t *addresses, size_t count,
                     struct source_position *positions);

/* The path of a file by its number, or NULL. It lasts until the child exits. */
const char *line_table_path(struct line_table *table, uint64_t file);
