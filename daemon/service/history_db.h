/*
 * The history's SQLite file. A connection belongs to one thread at a time.
 *
 * The first failure sticks: statements after it do nothing, so a caller runs several and then asks
 * history_db_check() once.
 */
#pragma once

#include <glib.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

#define HISTORY_FILE "history.db"
#define HISTORY_FORMAT_VERSION 1

#define HISTORY_ERROR history_error_quark()
GQuark history_error_quark(void);

enum history_error {
    HISTORY_ERROR_DAMAGED,
    HISTORY_ERROR_FAILED,
};

struct history_db;

/* The file is found through `directory_fd`, which must stay open; `directory` is for messages. */

/* Creates the file if there is none. */
struct history_db *history_db_open(int directory_fd, const char *directory, GError **error);
/* Writes nothing, beside the file either. It opens nothing more once it has returned. */
struct history_db *history_db_open_copy(int directory_fd, const char *directory, GError **error);
void history_db_close(struct history_db *db);

/* Reports the first failure since the last call, and forgets it. */
bool history_db_check(struct history_db *db, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

/* Format numbers only; bind anything else. NULL after a failure, which the calls below accept. */
sqlite3_stmt *history_db_prepare(struct history_db *db, const char *format, ...)
    G_GNUC_PRINTF(2, 3);
/* Whether there is another row. */
bool history_db_step(struct history_db *db, sqlite3_stmt *statement);
/* Runs a statement to its end, and returns the first column of its last row, or 0. */
int64_t history_db_run(struct history_db *db, const char *format, ...) G_GNUC_PRINTF(2, 3);
