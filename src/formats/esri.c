/* ESRI ASCII grids: a header of keys and values, and then nrows × ncols numbers, row by row from the north.
 * The format gives line ends no meaning. */
#include "src/formats/contents.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "src/base/number.h"
#include "src/formats/lines.h"

enum { KEY_COLUMNS, KEY_ROWS, KEY_MISSING, KEYS_USED };
static const char *const keys[] = {"ncols",     "nrows",     "nodata_value", "xllcorner",
                                   "yllcorner", "xllcenter", "yllcenter",    "cellsize",
                                   "dx",        "dy",        "byteorder"};

enum { TITLE_LINES_MAX = 20, USUAL_MISSING = -9999 };

/* A spreadsheet may have put its own separators and quotes between the words. */
static bool is_gap(char c) {
    return is_space(c) || c == ',' || c == ';' || c == '|' || c == '"';
}

/* A comma between digits is a decimal mark. */
static struct span word_take(struct span *line) {
    while (line->at < line->end && is_gap(*line->at)) line->at++;
    struct span word = {line->at, line->at};
    while (word.end < line->end && (!is_gap(*word.end) || (*word.end == ',' && word.end + 1 < line->end &&
                                                           is_digit(word.end[-1]) && is_digit(word.end[1]))))
        word.end++;
    line->at = word.end;
    return word;
}

/* -1 if it is none. */
static int key_of(struct span word) {
    for (int k = 0; k < COUNT_OF(keys); k++)
        if ((size_t)span_size(word) == strlen(keys[k]) && strncasecmp(word.at, keys[k], strlen(keys[k])) == 0)
            return k;
    return -1;
}

static bool number_of(struct span word, double *value) {
    return number_parse(word.at, word.end, memchr(word.at, ',', (size_t)span_size(word)) ? ',' : '.',
                        value) == word.end;
}

bool esri_recognise(struct span text) {
    struct lines lines = lines_of(text);
    struct span line;
    double value;
    for (int k = 0; k < TITLE_LINES_MAX && lines_next_record(&lines, &line); k++) {
        struct span first = word_take(&line);
        if (number_of(first, &value)) break;
        int key = key_of(first);
        if (key >= 0 && key < KEYS_USED && number_of(word_take(&line), &value)) return true;
    }
    return false;
}

/* Leaves `lines` after the header, and any titles above it. */
static enum status header_read(struct lines *lines, double *stated, struct error *err) {
    bool has_begun = false;
    struct lines after = *lines;
    for (struct span line; lines_next_record(&after, &line); *lines = after) {
        int key = key_of(word_take(&line));
        if (key < 0 && has_begun) break;
        for (; key >= 0; key = key_of(word_take(&line))) {
            struct span value = word_take(&line);
            has_begun = true;
            if (key < KEYS_USED && !number_of(value, &stated[key]))
                return fail(err, ERR_INVALID, "line %lld: %s is " QUOTED ", which is not a number",
                            (long long)after.number, keys[key], QUOTE(value));
        }
    }
    for (int key = KEY_COLUMNS; key <= KEY_ROWS; key++)
        if (!(stated[key] >= 1 && stated[key] <= INT32_MAX) || stated[key] != floor(stated[key]))
            return fail(err, ERR_INVALID, "the header of an ESRI grid needs %s, as a whole number above 0",
                        keys[key]);
    return OK;
}

enum status esri_read(struct run *run, struct arena *arena, struct span text, struct contents *contents) {
    struct lines lines = lines_of(text);
    double stated[KEYS_USED] = {[KEY_MISSING] = USUAL_MISSING}, *values;
    int64_t count;
    TRY(header_read(&lines, stated, run->err));
    TRY(table_list_read(run, arena, lines, &values, &count));
    int64_t rows = (int64_t)stated[KEY_ROWS], columns = (int64_t)stated[KEY_COLUMNS];
    if (count != rows * columns)
        return fail(run->err, ERR_INVALID,
                    "the ESRI grid has %lld values, and its nrows of %lld and ncols of %lld call for %lld%s",
                    (long long)count, (long long)rows, (long long)columns, (long long)rows * columns,
                    count < rows * columns ? "; is the file truncated?" : "");
    /* The lowest float32 is often the mark, and is written with more digits in the header than below it. */
    double missing = stated[KEY_MISSING];
    double rounding = isfinite(missing) && fabs(missing) > 1e30 ? 1e-5 * fabs(missing) : 0;
    for (int64_t k = 0; k < count; k++)
        if (values[k] == missing || fabs(values[k] - missing) <= rounding) values[k] = (double)NAN;
    contents->dense =
        (struct array){.dtype = DTYPE_FLOAT64, .rank = 2, .shape = {rows, columns}, .data = values};
    return OK;
}
