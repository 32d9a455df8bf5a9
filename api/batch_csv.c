#include "api/jobs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/batch_table.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/number.h"

/* Quoted as RFC 4180 says. Text that a spreadsheet would take for a formula gets an apostrophe first. */
static void text_write(FILE *csv, const char *text) {
    bool is_formula = *text && strchr("=+-@\t\r", *text) && strcmp(text, "-Infinity") != 0;
    bool quoted = text[strcspn(text, ",;\t\"\r\n")];
    fputs(quoted ? "\"" : "", csv);
    fputs(is_formula ? "'" : "", csv);
    for (; *text; text++) {
        if (*text == '"') fputc('"', csv);
        fputc(*text, csv);
    }
    fputs(quoted ? "\"" : "", csv);
}

static void cell_write(FILE *csv, const json_t *value) {
    char number[NUMBER_TEXT_MAX];
    if (json_is_string(value))
        text_write(csv, json_string_value(value));
    else if (json_is_real(value))
        fwrite(number, 1, (size_t)(number_format(json_real_value(value), number) - number), csv);
    else if (value && !json_is_null(value)) {
        SCOPED(memory_free) char *json = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
        if (json && json_is_integer(value))
            fputs(json, csv);
        else if (json)
            text_write(csv, json);
    }
}

enum status handle_batch_csv(struct exchange *x) {
    struct selection selection = selection_of(x);
    json_auto_t *batch = NULL;
    TRY(selection_await(x, &selection, &batch));
    json_auto_t *table = batch_table(batch);
    if (!table) return fail_memory(&x->err);
    json_t *columns = json_object_get(table, "columns"), *rows = json_object_get(table, "rows");

    char *text = NULL;
    size_t size = 0;
    FILE *csv = open_memstream(&text, &size);
    if (!csv) return fail_memory(&x->err);
    for (size_t line = 0; line <= json_array_size(rows); line++) {
        const char *column, *separator = "";
        json_t *unused;
        json_object_foreach (columns, column, unused) {
            fputs(separator, csv);
            separator = ",";
            if (line == 0)
                text_write(csv, column);
            else
                cell_write(csv, json_object_get(json_array_get(rows, line - 1), column));
        }
        fputc('\n', csv);
    }
    struct MHD_Response *response =
        fclose(csv) == 0 ? MHD_create_response_from_buffer(size, text, MHD_RESPMEM_MUST_FREE) : NULL;
    if (!response) free(text);
    return reply_with(x, MHD_HTTP_OK, "text/csv; charset=utf-8", response);
}
