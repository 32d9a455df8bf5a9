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

struct sql {
    struct sqlite3 *handle;
    struct error *err; /* set by whoever borrows the connection */
    struct sql *next;  /* for the pool */
    int statement_count;
    struct {
        const char *text;
        struct sqlite3_stmt *prepared;
    } statements[96];
};

/* For passes(?, NUMBER) in a statement, which skips rows for much less than reading them costs. */
struct sql_filter {
    bool (*passes)(void *context, int64_t number);
    void *context;
};

MUST_USE enum status sql_open(const char *path, bool writable, struct sql **sql, struct error *err);
void sql_close(struct sql *sql);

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

/* Rows that the last statement changed, and the last row id made. */
int64_t sql_changes(const struct sql *sql);
int64_t sql_last_id(const struct sql *sql);
bool sql_in_transaction(const struct sql *sql);
