#include "daemon/service/history_db.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#define APPLICATION_ID 0x70726f66 /* "prof" */

/* Counts stand apart from their windows, so that finding a range reads only narrow rows. */
static const char *const schema[] = {
    "CREATE TABLE segments (id INTEGER PRIMARY KEY, host TEXT, target TEXT, event TEXT,"
    " user_only INTEGER)",
    "CREATE TABLE additions (window INTEGER PRIMARY KEY,"
    " segment INTEGER REFERENCES segments ON DELETE CASCADE, data BLOB)",
    "CREATE TABLE windows (id INTEGER PRIMARY KEY, segment INTEGER, kind INTEGER, seq INTEGER,"
    " start_ms INTEGER, end_ms INTEGER, period_ns INTEGER, lost INTEGER, missed_system_ns INTEGER)",
    "CREATE TABLE counts (window INTEGER PRIMARY KEY REFERENCES windows ON DELETE CASCADE,"
    " data BLOB)",
    "CREATE INDEX additions_by_segment ON additions (segment)",
    "CREATE INDEX windows_by_segment ON windows (segment)",
    "CREATE INDEX windows_by_end ON windows (end_ms)",
};

struct history_db {
    sqlite3 *handle;
    char *path;
    GError *error;
};

GQuark history_error_quark(void)
{
    return g_quark_from_static_string("profd-history-error");
}

static void note_failure(struct history_db *db, int result)
{
    bool damaged = result == SQLITE_CORRUPT || result == SQLITE_NOTADB;
    int cause = sqlite3_system_errno(db->handle);
    bool from_system = cause && (result == SQLITE_IOERR || result == SQLITE_CANTOPEN);
    g_set_error(&db->error, HISTORY_ERROR, damaged ? HISTORY_ERROR_DAMAGED : HISTORY_ERROR_FAILED,
                "%s%s: %s", db->path, damaged ? " is damaged" : "",
                from_system ? g_strerror(cause) : sqlite3_errmsg(db->handle));
}

G_GNUC_PRINTF(2, 0)
static sqlite3_stmt *prepare(struct history_db *db, const char *format, va_list arguments)
{
    if (db->error)
        return NULL;
    g_autofree char *sql = g_strdup_vprintf(format, arguments);
    sqlite3_stmt *statement = NULL;
    int result = sqlite3_prepare_v2(db->handle, sql, -1, &statement, NULL);
    /* Our statements are valid, so an error in one means that the schema is not ours. */
    if (result != SQLITE_OK)
        note_failure(db, result == SQLITE_ERROR ? SQLITE_CORRUPT : result);
    return statement;
}

sqlite3_stmt *history_db_prepare(struct history_db *db, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    sqlite3_stmt *statement = prepare(db, format, arguments);
    va_end(arguments);
    return statement;
}

bool history_db_step(struct history_db *db, sqlite3_stmt *statement)
{
    if (db->error)
        return false;
    int result = sqlite3_step(statement);
    if (result != SQLITE_ROW && result != SQLITE_DONE)
        note_failure(db, result);
    return result == SQLITE_ROW;
}

int64_t history_db_run(struct history_db *db, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autoptr(sqlite3_stmt) statement = prepare(db, format, arguments);
    va_end(arguments);
    int64_t value = 0;
    while (history_db_step(db, statement))
        value = sqlite3_column_int64(statement, 0);
    return value;
}

bool history_db_check(struct history_db *db, GError **error)
{
    if (!db->error)
        return true;
    g_propagate_error(error, g_steal_pointer(&db->error));
    return false;
}

void history_db_close(struct history_db *db)
{
    if (!db)
        return;
    sqlite3_close(db->handle);
    g_clear_error(&db->error);
    g_free(db->path);
    g_free(db);
}

static int keep_path(G_GNUC_UNUSED sqlite3_vfs *vfs, const char *path, int size, char *out)
{
    g_strlcpy(out, path, size);
    return SQLITE_OK;
}

/*
 * SQLite resolves links in a path, and our user may have no way through the directories that it
 * would then name. Without that step, a path through /proc/self/fd reaches the directory itself.
 */
static void stop_resolving_links(void)
{
    sqlite3_vfs_find("unix")->xFullPathname = keep_path;
    sqlite3_vfs_find("unix-none")->xFullPathname = keep_path;
}

static struct history_db *connect_to(int directory_fd, const char *directory,
                                     const char *parameters)
{
    stop_resolving_links();
    struct history_db *db = g_new0(struct history_db, 1);
    db->path = g_build_filename(directory, HISTORY_FILE, NULL);
    g_autofree char *uri =
        g_strdup_printf("file:/proc/self/fd/%d/" HISTORY_FILE "?%s", directory_fd, parameters);
    int flags = SQLITE_OPEN_URI | SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    int result = sqlite3_open_v2(uri, &db->handle, flags, NULL);
    if (result != SQLITE_OK)
        note_failure(db, result);
    /* The file may come from anywhere, and these are how one runs statements of its own. */
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_busy_timeout(db->handle, 2000);
    return db;
}

static void check_format(struct history_db *db)
{
    int64_t application = history_db_run(db, "PRAGMA application_id");
    int64_t version = history_db_run(db, "PRAGMA user_version");
    if (db->error)
        return;
    if (application != APPLICATION_ID)
        g_set_error(&db->error, HISTORY_ERROR, HISTORY_ERROR_FAILED, "%s is not a history of profd",
                    db->path);
    else if (version != HISTORY_FORMAT_VERSION)
        g_set_error(&db->error, HISTORY_ERROR, HISTORY_ERROR_FAILED,
                    "%s has format version %" PRId64 ", and this profd reads version %d", db->path,
                    version, HISTORY_FORMAT_VERSION);
}

static struct history_db *keep_if_sound(struct history_db *db, GError **error)
{
    if (history_db_check(db, error))
        return db;
    history_db_close(db);
    return NULL;
}

static void create_schema(struct history_db *db)
{
    history_db_run(db, "PRAGMA auto_vacuum = INCREMENTAL");
    history_db_run(db, "BEGIN");
    for (size_t i = 0; i < G_N_ELEMENTS(schema); i++)
        history_db_run(db, "%s", schema[i]);
    history_db_run(db, "PRAGMA application_id = %d", APPLICATION_ID);
    history_db_run(db, "PRAGMA user_version = %d", HISTORY_FORMAT_VERSION);
    history_db_run(db, "COMMIT");
}

struct history_db *history_db_open(int directory_fd, const char *directory, GError **error)
{
    struct history_db *db = connect_to(directory_fd, directory, "mode=rwc");
    if (history_db_run(db, "PRAGMA schema_version") == 0)
        create_schema(db);
    check_format(db);
    /* Each commit is synced, since the last seconds of a host that died are the ones wanted. */
    history_db_run(db, "PRAGMA journal_mode = WAL");
    history_db_run(db, "PRAGMA synchronous = FULL");
    history_db_run(db, "PRAGMA foreign_keys = ON");
    history_db_run(db, "PRAGMA temp_store = MEMORY");
    history_db_run(db, "PRAGMA cache_size = -512");
    return keep_if_sound(db, error);
}

static bool can_read(int directory_fd, const char *name)
{
    int fd = openat(directory_fd, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && close(fd) == 0;
}

/*
 * A log's index is shared if a daemon may be using it, and is otherwise built in memory, which
 * SQLite does only for an exclusive connection.
 */
struct history_db *history_db_open_copy(int directory_fd, const char *directory, GError **error)
{
    if (!can_read(directory_fd, HISTORY_FILE)) {
        int cause = errno;
        g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(cause),
                    "cannot read %s/" HISTORY_FILE ": %s", directory, g_strerror(cause));
        return NULL;
    }
    bool logged = can_read(directory_fd, HISTORY_FILE "-wal") || errno != ENOENT;
    bool indexed = can_read(directory_fd, HISTORY_FILE "-shm");
    struct history_db *db = connect_to(directory_fd, directory,
                                       !logged   ? "mode=ro&immutable=1"
                                       : indexed ? "mode=ro&readonly_shm=1"
                                                 : "mode=ro&vfs=unix-none");
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    if (logged && !indexed)
        history_db_run(db, "PRAGMA locking_mode = EXCLUSIVE");
    check_format(db);
    return keep_if_sound(db, error);
}
