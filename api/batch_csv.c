/* A batch as a table. A first pass over its jobs finds the columns, and a second sends the rows. */
#include "api/jobs.h"

#include <stdlib.h>
#include <string.h>

#include "src/base/batch_table.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/number.h"

struct table {
    struct job_walk walk;
    json_t *swept, *columns;
    int64_t jobs_seen;
    bool has_late_names; /* swept in a later job and not in the first */
};

static void table_free(void *state) {
    struct table *table = state;
    job_walk_close(&table->walk);
    json_decref(table->swept);
    json_decref(table->columns);
    free(table);
}

/* Quoted as RFC 4180 says. Text that a spreadsheet would take for a formula gets an apostrophe first. */
static void text_write(struct buffer *csv, const char *text) {
    bool is_formula = *text && strchr("=+-@\t\r", *text) && strcmp(text, "-Infinity") != 0;
    bool quoted = text[strcspn(text, ",;\t\"\r\n")];
    buffer_add_text(csv, quoted ? "\"" : "");
    buffer_add_text(csv, is_formula ? "'" : "");
    for (const char *quote; (quote = strchr(text, '"')); text = quote + 1) {
        buffer_add(csv, text, (size_t)(quote - text));
        buffer_add_text(csv, "\"\"");
    }
    buffer_add_text(csv, text);
    buffer_add_text(csv, quoted ? "\"" : "");
}

static void cell_write(struct buffer *csv, const json_t *value) {
    char number[NUMBER_TEXT_MAX];
    if (json_is_string(value))
        text_write(csv, json_string_value(value));
    else if (json_is_real(value))
        buffer_add(csv, number, (size_t)(number_format(json_real_value(value), number) - number));
    else if (json_is_integer(value))
        buffer_add_json(csv, value, 0);
    else if (value && !json_is_null(value)) {
        SCOPED(memory_free) char *json = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
        if (json) text_write(csv, json);
    }
}

/* Without cells, the header. */
static void line_write(struct buffer *csv, json_t *columns, const json_t *cells) {
    const char *column, *separator = "";
    json_t *unused;
    json_object_foreach (columns, column, unused) {
        buffer_add_text(csv, separator);
        separator = ",";
        if (cells)
            cell_write(csv, json_object_get(cells, column));
        else
            text_write(csv, column);
    }
    buffer_add_text(csv, "\n");
}

/* Returns whether any was new. */
static bool names_add(json_t *names, json_t *object) {
    size_t before = json_object_size(names);
    const char *name;
    json_t *unused;
    json_object_foreach (object, name, unused)
        if (!json_object_get(names, name)) json_object_set_new(names, name, json_null());
    return json_object_size(names) > before;
}

static bool columns_add(struct exchange *x, void *context, const json_t *row, const json_t *running) {
    (void)x;
    struct table *table = context;
    json_auto_t *job = job_summary(row, running);
    if (names_add(table->swept, json_object_get(job, "swept")) && table->jobs_seen > 0)
        table->has_late_names = true;
    table->jobs_seen++;
    json_auto_t *cells = batch_row(job, table->swept);
    names_add(table->columns, cells);
    return true;
}

/* The swept names come first, and results are named apart from them. So a late one means another pass. */
static enum status columns_find(struct exchange *x, struct table *table) {
    table->walk.visit = columns_add;
    do {
        json_decref(table->columns);
        table->columns = batch_columns(table->swept);
        table->has_late_names = false;
        for (job_walk_rewind(&table->walk); !table->walk.is_at_end; memory_release(x)) {
            TRY(exchange_check(x));
            TRY(job_walk_step(x, &table->walk));
        }
    } while (table->has_late_names);
    return table->columns ? OK : fail_memory(&x->err);
}

static bool has_columns_for(const struct table *table, json_t *cells) {
    const char *name;
    json_t *unused;
    json_object_foreach (cells, name, unused)
        if (!json_object_get(table->columns, name)) return false;
    return true;
}

static bool row_write(struct exchange *x, void *context, const json_t *row, const json_t *running) {
    const struct table *table = context;
    json_auto_t *job = job_summary(row, running);
    json_auto_t *cells = batch_row(job, table->swept);
    /* A job that has ended since the first pass shows as it was before, rather than with results missing. */
    if (!has_columns_for(table, cells)) {
        json_decref(cells);
        cells = json_pack("{sO ss}", "id", json_object_get(job, "id"), "status", job_statuses[JOB_RUNNING]);
        json_object_update(cells, json_object_get(job, "swept"));
    }
    line_write(&x->out, table->columns, cells);
    return x->out.size < STREAM_PIECE_BYTES;
}

static enum status rows_write(struct exchange *x, void *state, bool *is_done) {
    struct table *table = state;
    TRY(job_walk_step(x, &table->walk));
    *is_done = table->walk.is_at_end;
    return OK;
}

enum status handle_batch_csv(struct exchange *x) {
    struct selection batch = selection_of(x);
    json_t *unused;
    TRY(selection_await(x, &batch, &unused));
    struct table *table = malloc(sizeof *table);
    if (!table) return fail_memory(&x->err);
    *table = (struct table){.walk = {.is_brief = true, .context = table}, .swept = json_object()};
    job_walk_over_batch(x, &table->walk, &batch);
    enum status status = columns_find(x, table);
    if (status != OK) {
        table_free(table);
        return status;
    }
    line_write(&x->out, table->columns, NULL);
    job_walk_rewind(&table->walk);
    table->walk.visit = row_write;
    return reply_stream(x, MHD_HTTP_OK, "text/csv; charset=utf-8",
                        (struct stream){.write = rows_write, .release = table_free, .state = table});
}
