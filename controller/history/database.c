#include "controller/history/database.h"

#include <sys/stat.h>

#include "common/protocol.h"
#include "controller/fleet/record/store.h"

#define LOCK_PATIENCE (2 * SECOND)
#define RETRY_MICROSECONDS 2000

#define REMEDY_ROOM "free some space on its file system"
#define REMEDY_ACCESS "run as its owner, or set SQUALL_STATE_DIR to a folder that can be written"
#define REMEDY_ASIDE "move it aside, and the next run starts a new one"

static void database_refuse(History *history, const char *problem, const char *remedy)
{
    if (!history->failure)
        g_set_error(&history->failure, SQUALL_ERROR, ERROR_FAILED,
                    "cannot use the history %s: %s; %s", history->path, problem, remedy);
}

static void database_refuse_errno(History *history, int number)
{
    database_refuse(history, g_strerror(number),
                    number == ENOSPC || number == EDQUOT ? REMEDY_ROOM : REMEDY_ACCESS);
}

static bool database_check(History *history, int status)
{
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE)
        return true;
    const char *problem = sqlite3_errmsg(history->connection);
    int number = sqlite3_system_errno(history->connection);
    if (status == SQLITE_BUSY || status == SQLITE_PROTOCOL)
        database_refuse(history, "it is locked", "end or continue the program that holds it");
    else if (status == SQLITE_FULL)
        database_refuse_errno(history, ENOSPC);
    else if (status == SQLITE_CANTOPEN && number != 0)
        database_refuse_errno(history, number);
    else if (status == SQLITE_IOERR)
        database_refuse(history, problem, "check the disk, and " REMEDY_ROOM);
    else if (status == SQLITE_READONLY || status == SQLITE_CANTOPEN)
        database_refuse(history, problem, REMEDY_ACCESS);
    else {
        g_autofree char *damage = g_strdup_printf("it is damaged (%s)", problem);
        database_refuse(history, damage, REMEDY_ASIDE);
    }
    return false;
}

static void database_execute(History *history, const char *sql)
{
    if (!history->failure)
        database_check(history, sqlite3_exec(history->connection, sql, NULL, NULL, NULL));
}

static int value_bind(sqlite3_stmt *statement, int index, const json_t *value)
{
    if (json_is_string(value))
        return sqlite3_bind_text(statement, index, json_string_value(value), -1, SQLITE_TRANSIENT);
    if (json_is_integer(value))
        return sqlite3_bind_int64(statement, index, json_integer_value(value));
    if (json_is_real(value))
        return sqlite3_bind_double(statement, index, json_real_value(value));
    if (json_is_array(value) || json_is_object(value))
        return sqlite3_bind_text(statement, index, json_dumps(value, JSON_COMPACT), -1, free);
    return SQLITE_OK;
}

sqlite3_stmt *database_prepare(History *history, const char *sql, const json_t *values)
{
    sqlite3_stmt *statement = NULL;
    if (history->failure ||
        !database_check(history, sqlite3_prepare_v2(history->connection, sql, -1, &statement, 0)))
        return NULL;
    for (int i = 1; values && i <= sqlite3_bind_parameter_count(statement); i++) {
        const char *name = sqlite3_bind_parameter_name(statement, i) + 1;
        database_check(history, value_bind(statement, i, json_object_get(values, name)));
    }
    return statement;
}

bool database_step(History *history, sqlite3_stmt *statement)
{
    if (history->failure)
        return false;
    int status = sqlite3_step(statement);
    if (status == SQLITE_ROW)
        return true;
    database_check(history, status);
    sqlite3_reset(statement);
    return false;
}

json_t *database_column(sqlite3_stmt *statement, int column)
{
    int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_NULL)
        return json_null();
    if (type == SQLITE_INTEGER)
        return json_integer(sqlite3_column_int64(statement, column));
    if (type == SQLITE_FLOAT)
        return json_real(sqlite3_column_double(statement, column)) ?: json_null();
    const char *text = (const char *)sqlite3_column_text(statement, column) ?: "";
    if (g_strcmp0(sqlite3_column_decltype(statement, column), "JSON TEXT") == 0)
        return json_loads(text, JSON_ALLOW_NUL, NULL) ?: json_null();
    return json_text(text);
}

json_t *database_current_row(sqlite3_stmt *statement)
{
    json_t *row = json_object();
    for (int i = 0; i < sqlite3_column_count(statement); i++)
        json_object_set_new(row, sqlite3_column_name(statement, i), database_column(statement, i));
    return row;
}

json_t *database_rows(History *history, const char *sql, const json_t *values)
{
    g_autoptr(sqlite3_stmt) statement = database_prepare(history, sql, values);
    json_t *rows = json_array();
    while (database_step(history, statement))
        json_array_append_new(rows, database_current_row(statement));
    return rows;
}

json_t *database_row(History *history, const char *sql, const json_t *values)
{
    g_autoptr(json_t) rows = database_rows(history, sql, values);
    return json_incref(json_array_get(rows, 0));
}

void database_run(History *history, const char *sql, const json_t *values)
{
    json_decref(database_rows(history, sql, values));
}

/* SQLite opens its files by name, so nobody else may be able to put one in their place. The mode
 * is the agent's to mend: it closes a folder to others only after a look at what is in it. */
static void database_create_file(History *history)
{
    g_autofree char *folder = g_path_get_dirname(history->path);
    mode_t shared = geteuid() == 0 ? S_IWGRP | S_IWOTH : S_IWOTH;
    struct stat status;
    bool found = g_mkdir_with_parents(folder, S_IRWXU) == 0 && stat(folder, &status) == 0;
    if (found && (!user_is_trusted(status.st_uid) || (status.st_mode & shared)))
        database_refuse(history, "other users can write to its folder",
                        "set SQUALL_STATE_DIR to a folder of your own");
    /* With no descriptor: closing one would drop the locks that SQLite holds for other threads. */
    else if (!found ||
             (mknod(history->path, S_IFREG | S_IRUSR | S_IWUSR, 0) < 0 && errno != EEXIST))
        database_refuse_errno(history, errno);
}

static void sql_is_dead(sqlite3_context *context, int count G_GNUC_UNUSED, sqlite3_value **values)
{
    const History *history = sqlite3_user_data(context);
    int64_t number = sqlite3_value_int64(values[0]);
    sqlite3_result_int(context, g_hash_table_contains(history->dead, &number));
}

static void database_attach(History *history, const char *name, int flags)
{
    g_clear_pointer(&history->connection, sqlite3_close_v2);
    if (history->failure ||
        !database_check(history, sqlite3_open_v2(name, &history->connection,
                                                 flags | SQLITE_OPEN_NOMUTEX, NULL)))
        return;
    sqlite3_busy_timeout(history->connection, LOCK_PATIENCE / MILLISECOND);
    sqlite3_db_config(history->connection, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_create_function(history->connection, "is_dead", 1, SQLITE_UTF8, history, sql_is_dead,
                            NULL, NULL);
    /* With the log's two files left in place, a full or read-only disk can still be read. */
    sqlite3_file_control(history->connection, NULL, SQLITE_FCNTL_PERSIST_WAL, &(int){1});
}

/* Whether it has no tables yet. Any but those of this version are a failure. */
static bool database_is_blank(History *history)
{
    g_autoptr(json_t) marks =
        database_row(history,
                     "SELECT *, (SELECT count(*) FROM sqlite_schema) AS tables"
                     " FROM pragma_user_version, pragma_application_id",
                     NULL);
    int64_t version = message_integer(marks, "user_version");
    if (version == 0 && message_integer(marks, "tables") == 0)
        return !history->failure;
    if (message_integer(marks, "application_id") != SCHEMA_APPLICATION)
        database_refuse(history, "it is another program's database", REMEDY_ASIDE);
    else if (version > SCHEMA_VERSION)
        database_refuse(history, "a later version of Squall wrote it",
                        "upgrade Squall, or " REMEDY_ASIDE);
    return false;
}

/* SQLite does not wait for the lock that this needs, if others are opening the new file too. */
static void database_start_log(History *history)
{
    Instant deadline = clock_now() + LOCK_PATIENCE;
    int status = SQLITE_OK;
    while ((status = sqlite3_exec(history->connection, "PRAGMA journal_mode = WAL", NULL, NULL,
                                  NULL)) == SQLITE_BUSY &&
           clock_now() < deadline)
        g_usleep(RETRY_MICROSECONDS);
    database_check(history, status);
}

static void database_connect_writer(History *history)
{
    database_create_file(history);
    database_attach(history, history->path, SQLITE_OPEN_READWRITE);
    bool blank = database_is_blank(history);
    database_execute(history, "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;"
                              "PRAGMA journal_size_limit = 4194304");
    if (!history->failure)
        database_start_log(history);
    if (!blank)
        return;
    database_execute(history, "BEGIN IMMEDIATE");
    if (database_is_blank(history))
        database_execute(history, schema_text);
    database_execute(history, "COMMIT");
}

static void database_connect_reader(History *history)
{
    history->absent = access(history->path, F_OK) < 0 && errno == ENOENT;
    if (!history->absent) {
        database_attach(history, history->path, SQLITE_OPEN_READONLY);
        history->absent = database_is_blank(history);
    }
    if (history->absent) {
        database_attach(history, ":memory:", SQLITE_OPEN_READWRITE);
        database_execute(history, schema_text);
    }
}

/* A server keeps a history open while the file comes to be, or is moved aside. */
static void database_connect(History *history)
{
    int moved = !history->connection || history->absent;
    if (!moved)
        sqlite3_file_control(history->connection, NULL, SQLITE_FCNTL_HAS_MOVED, &moved);
    if (!moved)
        return;
    (history->writable ? database_connect_writer : database_connect_reader)(history);
    database_execute(history, "PRAGMA temp_store = MEMORY");
    if (history->failure)
        g_clear_pointer(&history->connection, sqlite3_close_v2);
}

void database_begin(History *history, bool writing)
{
    database_connect(history);
    liveness_survey(history);
    database_execute(history, writing ? "BEGIN IMMEDIATE" : "BEGIN");
    if (writing && g_hash_table_size(history->dead) > 0)
        database_execute(history, "UPDATE runs SET verdict = 'interrupted'"
                                  " WHERE verdict = 'running' AND is_dead(number)");
}

bool database_end(History *history, GError **error)
{
    database_execute(history, "COMMIT");
    if (!history->failure)
        return true;
    if (history->connection)
        sqlite3_exec(history->connection, "ROLLBACK", NULL, NULL, NULL);
    g_propagate_error(error, g_steal_pointer(&history->failure));
    return false;
}

json_t *database_end_with(History *history, json_t *found, GError **error)
{
    if (database_end(history, error))
        return found;
    json_decref(found);
    return NULL;
}

char *database_path(void)
{
    return g_build_filename(controller_directory(), "history.db", NULL);
}

History *history_open_at(const char *path, bool writable, GError **error)
{
    g_autoptr(History) history = g_new(History, 1);
    *history = (History){g_strdup(path), g_strconcat(path, "-live", NULL), writable,
                         .dead = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
                         .claim = -1};
    database_connect(history);
    if (!history->failure)
        return g_steal_pointer(&history);
    g_propagate_error(error, g_steal_pointer(&history->failure));
    return NULL;
}

History *history_open(bool writable, GError **error)
{
    g_autofree char *path = database_path();
    return history_open_at(path, writable, error);
}

void history_close(History *history)
{
    if (!history)
        return;
    sqlite3_close_v2(history->connection);
    fd_clear(&history->claim);
    g_hash_table_unref(history->dead);
    g_free(history->path);
    g_free(history->lock_path);
    g_free(history);
}
