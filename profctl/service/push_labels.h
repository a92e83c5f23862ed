/* The labels that name a series in Pyroscope. */
#pragma once

#include <jansson.h>

#include "proto/profile.h"

/* Adds "NAME=VALUE" to `labels`, an object, if Pyroscope would accept it. */
bool push_label_parse(const char *text, json_t *labels, GError **error);

/* Returns a new object. */
json_t *push_labels_of_task(const struct profile *window, uint32_t task);
