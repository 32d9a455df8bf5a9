/* Jobs, batches and lists as people read them. */
#include "src/cli/cli.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "src/base/batch_table.h"
#include "src/base/number.h"

enum { CELL_WIDTH_MAX = 32, VALUE_BYTES_MAX = 200, SHOWN_VALUES_MAX = 12, GAP = 2 };

char *value_text(const json_t *value, bool is_brief) {
    if (!value || json_is_null(value)) return text_of("-");
    if (json_is_string(value)) return text_of("%s", json_string_value(value));
    if (json_is_real(value) && is_brief) return text_of("%.6g", json_real_value(value));
    char number[NUMBER_TEXT_MAX];
    if (json_is_real(value))
        return text_of("%.*s", (int)(number_format(json_real_value(value), number) - number), number);
    return json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(is_brief ? 6 : 15));
}

void json_print(FILE *to, const json_t *json) {
    json_dumpf(json, to, JSON_INDENT(isatty(fileno(to)) ? 2 : 0) | JSON_ENSURE_ASCII);
    fputc('\n', to);
}

void made_print(const struct cli *cli, const json_t *made) {
    if (cli->json)
        json_print(stdout, made);
    else
        text_print(stdout, json_member_text(made, "id")), putchar('\n');
}

/* Counts characters, and cuts the text short with dots if it has more than `most`. */
static int text_fit(char *text, int most) {
    int width = 0;
    char *cut = text;
    for (char *at = text; *at; at++)
        if ((*at & 0xc0) != 0x80 && width++ == most - 3) cut = at;
    if (width > most) memcpy(cut, "...", sizeof "...");
    return MIN(width, most);
}

static char *cell_text(const json_t *rows, size_t line, const char *column, int *width) {
    char *text = line ? value_text(json_object_get(json_array_get(rows, line - 1), column), true)
                      : text_of("%s", column);
    *width = text_fit(text, CELL_WIDTH_MAX);
    return text;
}

/* `columns` maps each name to whether it may be left out where the terminal is narrow. */
static void table_print(FILE *to, json_t *columns, const json_t *rows) {
    json_auto_t *widths = json_object();
    const char *column;
    json_t *value;
    int64_t room = terminal_width(fileno(to));
    json_object_foreach (columns, column, value) {
        int widest = 0, width;
        for (size_t line = 0; line <= json_array_size(rows); line++)
            free(cell_text(rows, line, column, &width)), widest = MAX(widest, width);
        json_object_set_new(widths, column, json_integer(widest + GAP));
        room -= json_is_true(value) ? 0 : widest + GAP;
    }
    json_object_foreach (columns, column, value)
        if (json_is_true(value) && (room -= json_member_integer(widths, column)) < -GAP)
            json_object_del(widths, column);
    for (size_t line = 0; line <= json_array_size(rows); line++) {
        int padding = 0, width;
        json_object_foreach (widths, column, value) {
            SCOPED(memory_free) char *text = cell_text(rows, line, column, &width);
            fprintf(to, "%*s", padding, "");
            text_print(to, text);
            padding = (int)json_integer_value(value) - width;
        }
        fputc('\n', to);
    }
}

static bool column_varies(const json_t *rows, const char *column) {
    const json_t *first = json_object_get(json_array_get(rows, 0), column);
    for (size_t k = 1; k < json_array_size(rows); k++) {
        const json_t *cell = json_object_get(json_array_get(rows, k), column);
        if (cell != first && !json_equal(cell, first)) return true;
    }
    return json_array_size(rows) == 1 && first && !json_is_null(first);
}

/* The set-ups, and of the results those that tell them apart. */
static void batch_print(FILE *to, const json_t *batch) {
    json_auto_t *table = batch_table(batch);
    json_auto_t *columns = json_pack("{sb}", "#", false);
    const json_t *rows = json_object_get(table, "rows"), *jobs = json_object_get(batch, "jobs"),
                 *timing = json_object_get(json_array_get(jobs, 0), "timing");
    for (size_t k = 0; k < json_array_size(rows); k++)
        json_object_set(json_array_get(rows, k), "#", json_object_get(json_array_get(jobs, k), "position"));
    const char *column;
    json_t *unused;
    json_object_foreach (json_object_get(table, "swept"), column, unused)
        json_object_set_new(columns, column, json_false());
    json_object_set_new(columns, "status", json_false());
    json_object_foreach (json_object_get(table, "columns"), column, unused)
        if (!json_object_get(columns, column) && strcmp(column, "id") != 0 && column_varies(rows, column) &&
            (!json_object_get(timing, column) || strcmp(column, "solve_s") == 0))
            json_object_set_new(columns, column, json_true());
    json_object_set_new(columns, "id", json_true());
    fprintf(to, "batch %s %s\n", json_member_text(batch, "id"), json_member_text(batch, "status"));
    table_print(to, columns, rows);
}

static void line_print(FILE *to, const char *name, char *value) {
    text_fit(value, VALUE_BYTES_MAX);
    TEXT(line, "  %-22s %s", name, value);
    text_print(to, line);
    fputc('\n', to);
    free(value);
}

static void members_print(FILE *to, const char *prefix, json_t *object, bool is_brief) {
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        TEXT(name, "%s%s%s", prefix, key, json_object_size(value) ? "." : "");
        if (json_object_size(value))
            members_print(to, name, value, is_brief);
        else
            line_print(to, name, value_text(value, is_brief));
    }
}

static char *output_text(const json_t *output) {
    const json_t *shape = json_object_get(output, "shape"), *values = json_object_get(output, "values");
    int64_t count = 1;
    for (size_t k = 0; k < json_array_size(shape); k++) count *= json_integer_value(json_array_get(shape, k));
    if (values && count <= SHOWN_VALUES_MAX) return value_text(values, false);
    SCOPED(memory_free) char *lengths = value_text(shape, false);
    return text_of("%s of shape %s", json_member_text(output, "dtype"), lengths);
}

static void job_print(FILE *to, const json_t *job) {
    const char *name = json_member_text(json_object_get(job, "request"), "name"),
               *device = json_member_text(job, "device"),
               *detail = json_member_text(json_object_get(job, "error"), "detail");
    TEXT(title, "%s job %s%s%s%s %s%s%s", json_member_text(job, "kind"), json_member_text(job, "id"),
         name ? " (" : "", name ? name : "", name ? ")" : "", json_member_text(job, "status"),
         device ? " on " : "", device ? device : "");
    text_print(to, title);
    fputc('\n', to);
    if (detail) line_print(to, "error", text_of("%s", detail));
    if (work_status_is(job, "running")) members_print(to, "", json_object_get(job, "progress"), true);
    members_print(to, "", json_object_get(job, "result"), false);
    if (!json_member_text(job, "finished_at")) return;
    json_t *outputs = json_object_get(job, "outputs"), *output;
    if (json_object_size(outputs))
        fputs(work_status_is(job, "succeeded") ? "outputs\n" : "partial outputs\n", to);
    json_object_foreach (outputs, name, output) line_print(to, name, output_text(output));
    fputs("timing\n", to);
    members_print(to, "", json_object_get(job, "timing"), true);
}

void work_print(const struct cli *cli, FILE *to, const json_t *work) {
    if (cli->json)
        json_print(to, work);
    else if (work_is_batch(work))
        batch_print(to, work);
    else
        job_print(to, work);
}

static json_t *local_time(const char *utc) {
    struct tm parts = {0};
    char text[32];
    if (!utc || !strptime(utc, "%Y-%m-%dT%H:%M:%S", &parts)) return NULL;
    time_t moment = timegm(&parts);
    return strftime(text, sizeof text, "%F %T", localtime_r(&moment, &parts)) ? json_string(text) : NULL;
}

void jobs_print(const json_t *jobs) {
    json_auto_t *rows = json_array();
    for (size_t k = 0; k < json_array_size(jobs); k++) {
        json_t *job = json_array_get(jobs, k), *row = json_copy(job);
        double fraction = json_number_value(json_object_get(json_object_get(job, "progress"), "fraction"));
        json_object_set_new(row, "created", local_time(json_member_text(job, "created_at")));
        json_object_set(row, "name", json_object_get(json_object_get(job, "request"), "name"));
        if (work_status_is(job, "running"))
            json_object_set_new(row, "status", json_sprintf("running %d%%", (int)(100 * fraction)));
        json_array_append_new(rows, row);
    }
    json_auto_t *columns =
        json_pack("{sb sb sb sb}", "id", false, "kind", false, "status", false, "created", false);
    static const char *const extras[] = {"owner", "name", "batch"};
    for (int k = 0; k < COUNT_OF(extras); k++)
        if (column_varies(rows, extras[k]) || (k > 0 && json_object_get(json_array_get(rows, 0), extras[k])))
            json_object_set_new(columns, extras[k], json_true());
    table_print(stdout, columns, rows);
}
