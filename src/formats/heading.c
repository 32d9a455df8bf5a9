/* Tells a heading from a row of data with a bad value in it, which must not be skipped as one. */
#include "src/formats/contents.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "src/base/number.h"
#include "src/formats/lines.h"

enum cell_class {
    CELL_NUMBER,   /* perhaps after a sign that we do not read, as in <0.1, $5 or −5 */
    CELL_QUANTITY, /* a number with something after it, as in 5 kg */
    CELL_MISSING,
    CELL_TEXT,
    CELL_CLASSES
};

/* ASCII punctuation, and the bytes of UTF-8's signs: no-break spaces, dashes, currencies and operators. */
static bool is_sign_byte(char c) {
    unsigned char byte = (unsigned char)c;
    return byte < 0x80 ? !isalnum(byte) : byte <= 0xc2 || byte == 0xe2;
}

static bool means_missing(struct span cell) {
    static const char *const words[] = {"n/a",     "n.a.",      "n.a",   "n.d.",   "n/d",    "<na>",
                                        "nat",     "\\n",       "nil",   "null",   "none",   "missing",
                                        "unknown", "undefined", "error", "nodata", "no data"};
    size_t size = (size_t)span_size(cell);
    /* Na is sodium. */
    if (size == 2 && (SPAN_STARTS(cell, "NA") || SPAN_STARTS(cell, "na") || SPAN_STARTS(cell, "ND")))
        return true;
    for (int k = 0; k < COUNT_OF(words); k++)
        if (size == strlen(words[k]) && strncasecmp(cell.at, words[k], size) == 0) return true;
    return is_spreadsheet_error(cell);
}

/* Skips words that qualify a number, as in "about 5". Others, as in "Run 7", make a heading. */
static const char *qualifier_skip(struct span cell) {
    static const char *const words[] = {"about",     "approx", "around", "circa", "ca",
                                        "over",      "under",  "above",  "below", "less than",
                                        "more than", "up to",  "USD",    "EUR",   "GBP"};
    for (int k = 0; k < COUNT_OF(words); k++) {
        int64_t size = (int64_t)strlen(words[k]);
        if (span_size(cell) > size && strncasecmp(cell.at, words[k], (size_t)size) == 0 &&
            (cell.at[size] == ' ' || cell.at[size] == '.')) {
            const char *at = cell.at + size + 1;
            while (at < cell.end && *at == ' ') at++;
            if (at < cell.end && (is_digit(*at) || *at == '-')) return at;
        }
    }
    return cell.at;
}

/* Full-width signs and digits, and Arabic digits, in UTF-8. */
static bool starts_with_other_digit(struct span text) {
    unsigned char last = span_size(text) > 1 ? (unsigned char)text.at[1] : 0;
    if (SPAN_STARTS(text, "\xd9")) return last >= 0xa0 && last <= 0xa9;
    last = span_size(text) > 2 ? (unsigned char)text.at[2] : 0;
    return SPAN_STARTS(text, "\xef\xbc") && last >= 0x8b && last <= 0x99;
}

static enum cell_class cell_classify(struct span cell) {
    if (means_missing(cell)) return CELL_MISSING;
    const char *at = cell.at;
    while (at < cell.end && is_sign_byte(*at)) at++;
    /* A dash, a question mark or Fortran's stars stand for a value; a longer rule underlines a heading. */
    bool is_rule = SPAN_STARTS(cell, "---") || (span_size(cell) > 3 && *cell.at != '*') || *cell.at == '=';
    if (at == cell.end) return is_rule ? CELL_TEXT : CELL_MISSING;
    if (starts_with_other_digit((struct span){at, cell.end})) return CELL_NUMBER;
    double value;
    if (number_parse(at, cell.end, '.', &value) == cell.end ||
        number_parse(at, cell.end, ',', &value) == cell.end)
        return CELL_NUMBER;
    return is_digit(*at) ? CELL_QUANTITY : CELL_TEXT;
}

/* Takes the next cell that is not empty, without spaces and quotes around it. */
static bool cell_next(struct span *line, char separator, struct span *cell) {
    while (line->at < line->end && (is_space(*line->at) || *line->at == '"' || *line->at == separator))
        line->at++;
    line->at = qualifier_skip(*line);
    *cell = (struct span){line->at, line->at};
    while (line->at < line->end && (separator ? *line->at != separator : !is_space(*line->at))) line->at++;
    cell->end = line->at;
    while (cell->end > cell->at && (is_space(cell->end[-1]) || cell->end[-1] == '"')) cell->end--;
    return span_size(*cell) > 0;
}

bool heading_may_be_data(struct span line, struct heading_context below) {
    int64_t counts[CELL_CLASSES] = {0}, cells = 0;
    bool starts_with_number = false;
    for (struct span cell; cell_next(&line, below.separator, &cell); cells++) {
        if (cells > 0 && (*cell.at == '#' || *cell.at == '!') && !is_spreadsheet_error(cell)) break;
        enum cell_class kind = cell_classify(cell);
        starts_with_number |= cells == 0 && kind == CELL_NUMBER;
        counts[kind]++;
    }
    int64_t values = counts[CELL_NUMBER] + counts[CELL_MISSING];
    /* Above row labels, numbers may well name the columns. */
    if (below.has_labels) return counts[CELL_MISSING] > 0 && counts[CELL_TEXT] == 0;
    if (values == cells || 2 * counts[CELL_NUMBER] > cells) return cells > 0;
    if (cells == below.columns)
        return counts[CELL_TEXT] == 0 || (counts[CELL_NUMBER] > 0 && 2 * values >= cells);
    /* Between spaces, units are cells of their own. */
    return !below.separator && starts_with_number && values >= below.columns;
}

enum status heading_refuse(struct span line, int64_t number, struct error *err) {
    return fail(err, ERR_INVALID,
                "line %lld: " QUOTED " looks like data, and is not plain numbers; correct it, or if it is a "
                "heading, start it with #",
                (long long)number, QUOTE(line));
}
