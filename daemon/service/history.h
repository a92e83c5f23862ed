/*
 * Stored windows. One thread does all the writing and reading, in the order asked, so that neither
 * a query nor a slow disk holds up the main loop. Every call and callback belongs to the main
 * loop's thread.
 *
 * A history that cannot be written says so in the log and in its state, and tries again with each
 * window.
 */
#pragma once

#include "daemon/service/history_query.h"
#include "daemon/service/history_writer.h"

#define HISTORY_DAMAGED_FILE "damaged.db"

struct history;

/* These take `directory_fd`. Neither starts a thread, so privileges can still be dropped after. */
struct history *history_new(int directory_fd, const char *directory);
struct history *history_new_copy(int directory_fd, const char *directory, GError **error);
/* Stores what is waiting first. Free the readers before. */
void history_free(struct history *history);

/* Of the newest window of a kind, or 0. Call it before any append or read; it waits for the disk.
 */
uint64_t history_last_seq(struct history *history, enum profile_kind kind);

/*
 * Waits a moment for a profile of one window to be stored, so that what clients see next would
 * survive a crash. Unless it returns false it takes the profile, which may still be read until the
 * caller returns to the main loop.
 */
bool history_append(struct history *history, struct profile *window,
                    const struct history_limits *limits);

/* Its strings last until the caller returns to the main loop. */
struct history_state {
    const char *directory, *problem;
    uint64_t bytes, stored, failed;
    int64_t oldest_ms;
    bool has_damaged_file;
};

struct history_state history_read_state(const struct history *history);

struct history_reader;

struct history_step {
    const GString *lines;
    const GError *error;
    bool caught_up; /* with every window that has been appended */
    const struct history_query *query;
};

/* May free the reader. */
typedef void history_step_fn(const struct history_step *step, void *data);

struct history_reader *history_reader_new(struct history *history,
                                          const struct history_selection *selection,
                                          history_step_fn *on_step, void *data);
void history_reader_free(struct history_reader *reader);

/* Asks for one more step, unless one is under way. */
void history_reader_continue(struct history_reader *reader);
