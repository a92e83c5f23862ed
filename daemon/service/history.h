/*
 * Stored windows. One thread does all the writing and reading, in the order asked, so the main loop
 * never waits for the disk. Every call and callback belongs to the main loop's thread.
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

/* The newest window of a kind, zeroed if there is none. It waits for the disk. */
struct profile_window history_newest(struct history *history, enum profile_kind kind);

/* Takes a profile of one window. */
void history_append(struct history *history, struct profile *window,
                    const struct history_limits *limits);

json_t *history_status(struct history *history);

struct history_reader;

struct history_step {
    const GString *lines;
    const GError *error;
    bool caught_up; /* with every window that has been appended */
    const struct history_query *query;
};

/* May free the reader. */
typedef void history_step_fn(const struct history_step *step, void *data);

/* Takes the strings of the selection's filter. */
struct history_reader *history_reader_new(struct history *history,
                                          const struct history_selection *selection,
                                          history_step_fn *on_step, void *data);
void history_reader_free(struct history_reader *reader);

/* Asks for one more step, unless one is under way. */
void history_reader_continue(struct history_reader *reader);
