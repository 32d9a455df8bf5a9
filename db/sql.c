#include "db/sql.h"

#include <errno.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/clock.h"
#include "src/base/json.h"

enum {
    BUSY_MS = 10000,
    GROWTH_BYTES = 64 << 10,
    UNTIMED_STEPS = 16, /* so that a small change is not split just because the machine is busy */
};

static enum status sql_check(struct sql *sql, int result) {
    if (result == SQLITE_OK || result == SQLITE_DONE || result == SQLITE_ROW) return OK;
    /* After a failed commit the library has not kept the cause. */
    int cause = result != SQLITE_IOERR              ? 0
                : sqlite3_system_errno(sql->handle) ? sqlite3_system_errno(sql->handle)
                                                    : errno;
    if (result == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT || cause == EFBIG)
        return fail(sql->err, ERR_DISK_FULL,
                    "the server's disk is full; delete jobs or datasets, and try again");
    if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB)
        return fail(sql->err, ERR_INTERNAL, "%s is damaged (%s); restore a backup",
                    basename(sqlite3_db_filename(sql->handle, "main")), sqlite3_errmsg(sql->handle));
    return fail(sql->err, ERR_INTERNAL, "database: %s", sqlite3_errmsg(sql->handle));
}

#define FILTER_TYPE "sql_filter"

static void on_passes(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    const struct sql_filter *filter = sqlite3_value_pointer(values[0], FILTER_TYPE);
    sqlite3_result_int(call, filter && filter->passes(filter->context, sqlite3_value_int64(values[1])));
}

/* By default each allocation takes a lock for statistics that nobody reads, and each temporary table starts
 * with twenty pages. */
static void library_configure(void) {
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    sqlite3_config(SQLITE_CONFIG_PAGECACHE, NULL, 0, 0);
}

enum status sql_open(const char *path, bool writable, struct sql **sql, struct error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, library_configure);
    *sql = calloc(1, sizeof **sql);
    if (!*sql) return fail_memory(err);
    (*sql)->err = err;
    int mode = writable ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
    enum status status =
        sql_check(*sql, sqlite3_open_v2(path, &(*sql)->handle, mode | SQLITE_OPEN_NOMUTEX, NULL));
    if (status == OK)
        status = sql_check(*sql, sqlite3_create_function((*sql)->handle, "passes", 2,
                                                         SQLITE_UTF8 | SQLITE_DIRECTONLY, NULL, on_passes,
                                                         NULL, NULL));
    if (status == OK) return sql_check(*sql, sqlite3_busy_timeout((*sql)->handle, BUSY_MS));
    sql_close(*sql);
    *sql = NULL;
    return status;
}

void sql_close(struct sql *sql) {
    if (!sql) return;
    for (int k = 0; k < sql->statement_count; k++) sqlite3_finalize(sql->statements[k].prepared);
    sqlite3_close(sql->handle);
    free(sql);
}

void sql_release(struct sql **sql) {
    sql_close(*sql);
}

enum status sql_script(struct sql *sql, const char *text) {
    return sql_check(sql, sqlite3_exec(sql->handle, text, NULL, NULL, NULL));
}

static enum status statement_find(struct sql *sql, const char *text, sqlite3_stmt **prepared) {
    int k = 0;
    while (k < sql->statement_count && sql->statements[k].text != text) k++;
    if (k == COUNT_OF(sql->statements)) return fail(sql->err, ERR_INTERNAL, "database: too many statements");
    if (k == sql->statement_count) {
        TRY(sql_check(sql, sqlite3_prepare_v3(sql->handle, text, -1, SQLITE_PREPARE_PERSISTENT,
                                              &sql->statements[k].prepared, NULL)));
        sql->statements[sql->statement_count++].text = text;
    }
    *prepared = sql->statements[k].prepared;
    return OK;
}

static int value_bind(sqlite3_stmt *prepared, int place, char type, va_list *values) {
    if (type == 'i') return sqlite3_bind_int64(prepared, place, va_arg(*values, int64_t));
    if (type == 't')
        return sqlite3_bind_text(prepared, place, va_arg(*values, const char *), -1, SQLITE_STATIC);
    if (type == 'f')
        return sqlite3_bind_pointer(prepared, place, va_arg(*values, struct sql_filter *), FILTER_TYPE, NULL);
    if (type == 'b') {
        const void *bytes = va_arg(*values, const void *);
        return sqlite3_bind_blob64(prepared, place, bytes, (sqlite3_uint64)va_arg(*values, int64_t),
                                   SQLITE_STATIC);
    }
    const json_t *json = va_arg(*values, const json_t *);
    if (!json) return sqlite3_bind_null(prepared, place);
    char *text = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
    return text ? sqlite3_bind_text(prepared, place, text, -1, free) : SQLITE_NOMEM;
}

static json_t *column_value(sqlite3_stmt *prepared, int column) {
    if (sqlite3_column_type(prepared, column) == SQLITE_INTEGER)
        return json_integer(sqlite3_column_int64(prepared, column));
    const char *bytes = sqlite3_column_blob(prepared, column),
               *declared = sqlite3_column_decltype(prepared, column);
    size_t size = (size_t)sqlite3_column_bytes(prepared, column);
    if (declared && strcmp(declared, "JSON_TEXT") == 0) return json_loadb(bytes, size, JSON_DECODE_ANY, NULL);
    return json_stringn_nocheck(size ? bytes : "", size);
}

static void statement_rest(sqlite3_stmt **prepared) {
    if (!*prepared) return;
    sqlite3_reset(*prepared);
    sqlite3_clear_bindings(*prepared);
}

static enum status statement_run(struct sql *sql, row_visitor *visit, void *context, const char *text,
                                 const char *types, va_list *values) {
    SCOPED(statement_rest) sqlite3_stmt *prepared = NULL;
    TRY(statement_find(sql, text, &prepared));
    for (int k = 0; types[k]; k++) TRY(sql_check(sql, value_bind(prepared, k + 1, types[k], values)));
    int result;
    while ((result = sqlite3_step(prepared)) == SQLITE_ROW) {
        json_auto_t *row = json_object();
        for (int column = 0; column < sqlite3_column_count(prepared); column++)
            if (sqlite3_column_type(prepared, column) != SQLITE_NULL &&
                json_object_set_new_nocheck(row, sqlite3_column_name(prepared, column),
                                            column_value(prepared, column)))
                return fail_memory(sql->err);
        if (visit && !visit(context, row)) break;
    }
    return sql_check(sql, result);
}

/* The body of each variadic function below. */
#define RUN_WITH_VALUES(visit, context)                                                                      \
    va_list values;                                                                                          \
    va_start(values, types);                                                                                 \
    enum status status = statement_run(sql, visit, context, text, types, &values);                           \
    va_end(values);                                                                                          \
    return status

enum status sql_each(struct sql *sql, row_visitor *visit, void *context, const char *text, const char *types,
                     ...) {
    RUN_WITH_VALUES(visit, context);
}

enum status sql_run(struct sql *sql, const char *text, const char *types, ...) {
    RUN_WITH_VALUES(NULL, NULL);
}

static bool keep_first(void *context, json_t *row) {
    *(json_t **)context = json_incref(row);
    return false;
}

enum status sql_row(struct sql *sql, json_t **row, const char *text, const char *types, ...) {
    *row = NULL;
    RUN_WITH_VALUES(keep_first, row);
}

static bool keep_all(void *context, json_t *row) {
    return json_array_append(context, row) == 0;
}

enum status sql_rows(struct sql *sql, json_t **rows, const char *text, const char *types, ...) {
    *rows = json_array();
    if (!*rows) return fail_memory(sql->err);
    RUN_WITH_VALUES(keep_all, *rows);
}

enum status sql_copy(struct sql *from, struct sql *to) {
    sqlite3_backup *copy = sqlite3_backup_init(to->handle, "main", from->handle, "main");
    if (!copy) return sql_check(to, sqlite3_errcode(to->handle));
    int result = sqlite3_backup_step(copy, -1);
    sqlite3_backup_finish(copy);
    return sql_check(to, result);
}

void sql_slice_begin(struct sql *sql, int64_t steps_max, double seconds) {
    sql->slice.steps = 0;
    sql->slice.steps_max = steps_max;
    sql->slice.deadline = clock_now() + seconds;
}

bool sql_slice_goes_on(struct sql *sql) {
    int64_t taken = sql->slice.steps++;
    return taken < sql->slice.steps_max && (taken < UNTIMED_STEPS || clock_now() < sql->slice.deadline);
}

enum status sql_preallocate(struct sql *sql) {
    json_auto_t *pages = NULL;
    TRY(sql_row(sql, &pages, "PRAGMA page_count", ""));
    sqlite3_int64 bytes = json_member_integer(pages, "page_count") * SQL_PAGE_BYTES;
    /* SQLite heeds the hint only if it has a chunk size, and does not say why it failed. */
    sqlite3_file_control(sql->handle, "main", SQLITE_FCNTL_CHUNK_SIZE, &(int){GROWTH_BYTES});
    int result = sqlite3_file_control(sql->handle, "main", SQLITE_FCNTL_SIZE_HINT, &bytes);
    return sql_check(sql, result == SQLITE_IOERR_WRITE ? SQLITE_FULL : result);
}

bool sql_log_empty(struct sql *sql, bool is_cut, int wait_ms) {
    int mode = is_cut ? SQLITE_CHECKPOINT_TRUNCATE : SQLITE_CHECKPOINT_RESTART;
    sqlite3_busy_timeout(sql->handle, wait_ms);
    int result = sqlite3_wal_checkpoint_v2(sql->handle, "main", mode, NULL, NULL);
    sqlite3_busy_timeout(sql->handle, BUSY_MS);
    return result == SQLITE_OK;
}

void sql_log_limit(struct sql *sql, int64_t bytes) {
    sqlite3_wal_autocheckpoint(sql->handle, (int)(bytes / SQL_PAGE_BYTES));
}

int64_t sql_changes(const struct sql *sql) {
    return sqlite3_changes(sql->handle);
}

int64_t sql_last_id(const struct sql *sql) {
    return sqlite3_last_insert_rowid(sql->handle);
}

bool sql_in_transaction(const struct sql *sql) {
    return !sqlite3_get_autocommit(sql->handle);
}
