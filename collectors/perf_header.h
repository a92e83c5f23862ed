/* What a perf.data file says about itself: in sections if it is a file, in records if piped. */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>

#include "collectors/cursor.h"
#include "collectors/machine.h"

struct perf_header {
    GPtrArray *events;           /* struct perf_event_attr */
    GHashTable *by_id;           /* a uint64_t to one of those */
    GHashTable *build_ids;       /* path to hexadecimal text */
    char *host, *release, *arch; /* or NULL */
};

void perf_header_init(struct perf_header *header);
void perf_header_clear(struct perf_header *header);

/* Reads the sections of a whole file, and finds its records. Returns false if it is damaged. */
bool perf_header_read_file(struct perf_header *header, struct cursor file, struct cursor *records);

/* Takes in a record of a piped header, and ignores any other. */
void perf_header_read_record(struct perf_header *header, const struct perf_event_header *record);

/* The event that wrote a record, or NULL if there are no events. */
const struct perf_event_attr *perf_header_event_of(const struct perf_header *header,
                                                   const struct perf_event_header *record);

enum machine perf_header_machine(const struct perf_header *header,
                                 const struct perf_event_attr *event);

/* Returns lower-case hexadecimal text. */
char *build_id_to_text(const uint8_t *bytes, size_t size);
