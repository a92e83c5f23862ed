#include "daemon/service/history.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/service/errand.h"

/* With a disk that hangs, later windows are dropped rather than held. */
#define MAX_WAITING_WINDOWS 32
#define STORE_WAIT_MS 100

struct history {
    int directory_fd;
    char *directory;
    struct errand_runner *runner;

    /* The runner's. */
    struct history_db *db;
    struct history_writer *writer;

    /* The main loop's. */
    uint64_t appended, stored, failed;
    unsigned waiting;
    int64_t oldest_ms;
    char *problem;
};

struct append {
    struct history *history;
    struct profile *window;
    struct history_limits limits;
    int64_t oldest_ms;
    GError *error;
};

struct history_reader {
    struct history *history;
    struct history_query *query;
    history_step_fn *on_step; /* NULL once the reader is only waiting to be freed */
    void *data;
    bool busy, caught_up;
    uint64_t appended; /* the history's count when the step was asked for */
    GString *lines;
    GError *error;
};

struct history *history_new(int directory_fd, const char *directory)
{
    struct history *history = g_new0(struct history, 1);
    history->directory_fd = directory_fd;
    history->directory = g_strdup(directory);
    history->runner = errand_runner_new("profd-history");
    return history;
}

struct history *history_new_copy(int directory_fd, const char *directory, GError **error)
{
    struct history *history = history_new(directory_fd, directory);
    history->db = history_db_open_copy(directory_fd, directory, error);
    if (!history->db)
        g_clear_pointer(&history, history_free);
    return history;
}

static void close_file(struct history *history)
{
    g_clear_pointer(&history->writer, history_writer_free);
    g_clear_pointer(&history->db, history_db_close);
}

void history_free(struct history *history)
{
    if (!history)
        return;
    errand_runner_free(history->runner);
    close_file(history);
    close(history->directory_fd);
    g_free(history->directory);
    g_free(history->problem);
    g_free(history);
}

static bool open_file(struct history *history, GError **error)
{
    if (history->db)
        return true;
    if (flock(history->directory_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        g_set_error(error, HISTORY_ERROR, HISTORY_ERROR_FAILED, "another profd is using %s",
                    history->directory);
        return false;
    }
    history->db = history_db_open(history->directory_fd, history->directory, error);
    if (history->db)
        history->writer = history_writer_new(history->db);
    return history->db != NULL;
}

/* Only one is ever kept aside, so that a failing disk does not fill up with them. */
static bool set_aside(const struct history *history)
{
    int fd = history->directory_fd;
    if (faccessat(fd, HISTORY_DAMAGED_FILE, F_OK, 0) == 0 ||
        renameat(fd, HISTORY_FILE, fd, HISTORY_DAMAGED_FILE) < 0)
        return false;
    renameat(fd, HISTORY_FILE "-wal", fd, HISTORY_DAMAGED_FILE "-wal");
    renameat(fd, HISTORY_FILE "-shm", fd, HISTORY_DAMAGED_FILE "-shm");
    return true;
}

static bool try_append(struct append *append)
{
    struct history *history = append->history;
    if (!open_file(history, &append->error) ||
        !history_writer_append(history->writer, append->window, &append->limits, &append->error)) {
        close_file(history);
        return false;
    }
    append->oldest_ms =
        history_db_run(history->db, "SELECT start_ms FROM windows ORDER BY id LIMIT 1");
    return history_db_check(history->db, NULL);
}

static void run_append(void *data)
{
    struct append *append = data;
    if (!try_append(append) &&
        g_error_matches(append->error, HISTORY_ERROR, HISTORY_ERROR_DAMAGED) &&
        set_aside(append->history)) {
        g_warning("%s; it is kept as " HISTORY_DAMAGED_FILE ", and a new history starts",
                  append->error->message);
        g_clear_error(&append->error);
        try_append(append);
    }
}

static void set_problem(struct history *history, const char *problem)
{
    history->failed += problem != NULL;
    if (g_strcmp0(problem, history->problem) == 0)
        return;
    if (problem)
        g_warning("history is not being stored: %s", problem);
    else
        g_message("history is being stored again");
    g_free(history->problem);
    history->problem = g_strdup(problem);
}

static void finish_append(void *data)
{
    g_autofree struct append *append = data;
    struct history *history = append->history;
    history->waiting--;
    profile_free(append->window);
    set_problem(history, append->error ? append->error->message : NULL);
    if (!append->error) {
        history->stored++;
        history->oldest_ms = append->oldest_ms;
    }
    g_clear_error(&append->error);
}

bool history_append(struct history *history, struct profile *window,
                    const struct history_limits *limits)
{
    if (history->waiting == MAX_WAITING_WINDOWS) {
        set_problem(history, "the disk does not keep up");
        return false;
    }
    history->appended++;
    struct append append = {.history = history, .window = window, .limits = *limits};
    errand_start(history->runner, run_append, finish_append, g_memdup2(&append, sizeof append));
    if (history->waiting++ == 0)
        errand_runner_wait(history->runner, STORE_WAIT_MS);
    return true;
}

uint64_t history_last_seq(struct history *history, enum profile_kind kind)
{
    if (!open_file(history, NULL))
        return 0;
    return history_db_run(
        history->db,
        "SELECT seq FROM windows WHERE kind = %u AND seq >> 53 = 0 ORDER BY id DESC LIMIT 1", kind);
}

static uint64_t file_size(const struct history *history, const char *name)
{
    struct stat st;
    return fstatat(history->directory_fd, name, &st, 0) == 0 ? st.st_size : 0;
}

struct history_state history_read_state(const struct history *history)
{
    return (struct history_state){
        .directory = history->directory,
        .problem = history->problem,
        .bytes = file_size(history, HISTORY_FILE) + file_size(history, HISTORY_FILE "-wal"),
        .stored = history->stored,
        .failed = history->failed,
        .oldest_ms = history->oldest_ms,
        .has_damaged_file = file_size(history, HISTORY_DAMAGED_FILE) > 0,
    };
}

struct history_reader *history_reader_new(struct history *history,
                                          const struct history_selection *selection,
                                          history_step_fn *on_step, void *data)
{
    struct history_reader *reader = g_new0(struct history_reader, 1);
    reader->history = history;
    reader->query = history_query_new(selection);
    reader->on_step = on_step;
    reader->data = data;
    return reader;
}

void history_reader_free(struct history_reader *reader)
{
    reader->on_step = NULL;
    if (reader->busy)
        return;
    history_query_free(reader->query);
    g_free(reader);
}

static void run_step(void *data)
{
    struct history_reader *reader = data;
    if (open_file(reader->history, &reader->error))
        history_query_step(reader->query, reader->history->db, reader->lines, &reader->caught_up,
                           &reader->error);
}

static void finish_step(void *data)
{
    struct history_reader *reader = data;
    g_autoptr(GString) lines = g_steal_pointer(&reader->lines);
    g_autoptr(GError) error = g_steal_pointer(&reader->error);
    bool caught_up = reader->caught_up && reader->appended == reader->history->appended;
    reader->busy = false;
    if (reader->on_step)
        reader->on_step(&(struct history_step){lines, error, caught_up, reader->query},
                        reader->data);
    else
        history_reader_free(reader);
}

void history_reader_continue(struct history_reader *reader)
{
    if (reader->busy)
        return;
    reader->busy = true;
    reader->appended = reader->history->appended;
    reader->lines = g_string_new(NULL);
    errand_start(reader->history->runner, run_step, finish_step, reader);
}
