/* What to sample on: perf's common event names, with the modifiers u, k and p. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define DEFAULT_EVENT "cpu-clock"

struct event_spec {
    uint32_t index; /* in the table of known events */
    bool exclude_user, exclude_kernel;
    uint8_t precise;
};

struct event_type {
    const char *name;
    uint32_t type;
    uint64_t config;
};

/* Errors are in G_OPTION_ERROR. */
bool event_spec_parse(const char *text, struct event_spec *spec, GError **error);

/* Returns NULL if `spec` did not come from event_spec_parse(). */
const struct event_type *event_spec_type(const struct event_spec *spec);

/* Returns NULL for an event that has no common name. */
const struct event_type *event_type_find(uint32_t type, uint64_t config);

/* Whether the event counts nanoseconds. */
bool event_type_is_clock(const struct event_type *type);
