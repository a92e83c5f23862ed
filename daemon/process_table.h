/*
 * The processes of one job, by PID and time.
 *
 * One thread writes, and may read at any time. Others read between process_table_enter() and
 * process_table_leave(): one lock for a batch of samples, not one for each.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "collectors/process_event.h"
#include "daemon/image.h"

struct process_table;

struct process_table *process_table_new(void);
void process_table_free(struct process_table *table);

void process_table_enter(struct process_table *table);
void process_table_leave(struct process_table *table);
/* Lets the writer in if it is waiting. Images found before must be looked up again. */
void process_table_yield(struct process_table *table);

/*
 * The image that had `pid` at that time, or else the first to have it, or NULL.
 * FOREVER gives the latest.
 */
struct image *process_table_find(const struct process_table *table, uint32_t pid, uint64_t time_ns);

/* The processes that have not exited, as an array of uint32_t. */
GArray *process_table_running(const struct process_table *table);

/*
 * The rest is for the writer.
 *
 * `code` is what a PROCESS_MAP maps, as for image_map(). An unknown process is added.
 */
void process_table_apply(struct process_table *table, const struct process_event *event,
                         struct code *code);

/* Takes `image`, as the latest of its PID. */
void process_table_add(struct process_table *table, struct image *image);

/* Notes an exit for which there was no event. */
void process_table_end(struct process_table *table, uint32_t pid, uint64_t time_ns);

/* Forgets what ended before `time_ns`. Returns the number of processes left. */
unsigned process_table_sweep(struct process_table *table, uint64_t time_ns);
