/* One SQLite connection, with its prepared statements. One thread at a time.
 *
 * `text` must be a string constant, since statements are cached by its address. `types` has a letter for each
 * value that follows: i int64_t, t text, j json_t *, b a pointer and an int64_t size, f a struct sql_filter
 * *. NULL pointers bind NULL. A row is a JSON object by column name, without its NULLs. Columns declared
 * JSON_TEXT come parsed, and blobs as strings of raw bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "src/base/error.h"

enum { SQL_PAGE_BYTES = 4096 };

struct sql {
    struct sqlite3 *handle;
    struct error *err; /* set by whoever borrows the connection */
    struct sql *next;  /* for the pool */
    struct {
        int64_t steps, steps_max;
        double deadline;
    } slice;
    int statement_count;
    struct {
        const char *text;
        struct sqlite3_stmt *prepared;
    } statements[128];
};

/* For passes(?, NUMBER) in a statement, which skips rows for much less than reading them costs. */
struct sql_filter {
    bool (*passes)(void *context, int64_t number);
    void *context;
};

MUST_USE enum status sql_open(const char *path, bool writable, struct sql **sql, struct error *err);
void sql_close(struct sql *sql);
/* For SCOPED. */
void sql_release(struct sql **sql);

/* Several statements, uncached and without values. */
MUST_USE enum status sql_script(struct sql *sql, const char *text);

MUST_USE enum status sql_run(struct sql *sql, const char *text, const char *types, ...);
/* The first row as a new reference, or NULL. */
MUST_USE enum status sql_row(struct sql *sql, json_t **row, const char *text, const char *types, ...);
/* All rows, as a new list. */
MUST_USE enum status sql_rows(struct sql *sql, json_t **rows, const char *text, const char *types, ...);
/* Lends each row to `visit`, until that returns false. */
typedef bool row_visitor(void *context, json_t *row);
MUST_USE enum status sql_each(struct sql *sql, row_visitor *visit, void *context, const char *text,
                              const char *types, ...);

/* Replaces the database of `to` by what `from` sees. */
MUST_USE enum status sql_copy(struct sql *from, struct sql *to);

/* A change that may be large asks before each step, such as a row, whether the transaction has room for
 * another. If not, it leaves the rest to a later one. The first step is always allowed. */
void sql_slice_begin(struct sql *sql, int64_t steps_max, double seconds);
bool sql_slice_goes_on(struct sql *sql);

/* Before a commit: takes the room on the disk that its pages will need when they move from the log to the
 * database. Otherwise a full disk could keep the log from ever being emptied. */
MUST_USE enum status sql_preallocate(struct sql *sql);
/* Outside a transaction: moves the log into the database, which is then cut to its size. The log's file keeps
 * its room unless it `is_cut` too. False if readers were in the way for `wait_ms`. */
bool sql_log_empty(struct sql *sql, bool is_cut, int wait_ms);
/* Has a commit do so once the log is this long. */
void sql_log_limit(struct sql *sql, int64_t bytes);

/* Rows that the last statement changed, and the last row id made. */
int64_t sql_changes(const struct sql *sql);
int64_t sql_last_id(const struct sql *sql);
bool sql_in_transaction(const struct sql *sql);
