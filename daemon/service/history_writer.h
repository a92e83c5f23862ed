/*
 * Appends windows to the history's file, and deletes the oldest.
 *
 * Windows are grouped in segments, each with its own dictionary of stacks (history_codec.h). A
 * stack is stored once in its segment, and goes when the segment's last window does, so nothing
 * needs collecting and the writer's memory is bounded.
 */
#pragma once

#include "daemon/service/history_db.h"
#include "proto/profile.h"

struct history_limits {
    int64_t max_age_ms;
    uint64_t max_bytes;
    size_t dictionary_bytes; /* of memory; a segment ends when its dictionary is this large */
};

/* More CPUs bring more stacks, and more memory in the budget. */
static inline size_t history_dictionary_bytes(size_t cpus)
{
    return (6 + cpus) << 20;
}

struct history_writer;

struct history_writer *history_writer_new(struct history_db *db);
void history_writer_free(struct history_writer *writer);

/* Stores a profile of one window in one transaction. After a failure, close the file. */
bool history_writer_append(struct history_writer *writer, const struct profile *window,
                           const struct history_limits *limits, GError **error);
