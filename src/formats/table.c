/* Columns of numbers, as spreadsheets, NumPy, pandas, R and Fortran write them. Titles and headers before the
 * first row of numbers are skipped. The separator and the decimal mark are settled once, from the first rows;
 * a later row that disagrees is an error, never a guess. */
#include "src/formats/contents.h"

#include <string.h>

#include "src/base/number.h"
#include "src/formats/lines.h"

enum { HEADER_LINES_MAX = 100, SAMPLE_ROWS = 500 };

struct table {
    char separator; /* 0 for any run of spaces and tabs */
    char point;
    bool has_labels; /* the first column names the rows */
    int64_t indent;  /* empty cells before the first number */
    int64_t rows, columns;
    int64_t last_row_count; /* of numbers; a Fortran list ends in a shorter row */
    double *values;
};

static bool has(struct span text, char c) {
    return memchr(text.at, c, (size_t)span_size(text)) != NULL;
}

static bool is_digit_at(struct span text, const char *at) {
    return at >= text.at && at < text.end && is_digit(*at);
}

/* ---- Rows. */

static inline const char *spaces_skip(const char *at, const char *end, char separator) {
    while (at < end && is_space(*at) && *at != separator) at++;
    return at;
}

static enum status cell_refuse(const struct table *table, struct span rest, int64_t column,
                               struct error *err) {
    const char *end = rest.at;
    for (bool quoted = false;
         end < rest.end && (quoted || (table->separator ? *end != table->separator : !is_space(*end))); end++)
        quoted ^= *end == '"';
    rest.end = end;
    if (span_size(rest) == 0) return fail(err, ERR_INVALID, "column %lld is empty", (long long)column + 1);
    return fail(err, ERR_INVALID, "column %lld is " QUOTED ", which is not a plain number with a decimal %s",
                (long long)column + 1, QUOTE(rest), table->point == ',' ? "comma" : "point");
}

/* Takes one number, perhaps in quotes, and the separator after it. NULL if the cell is anything else. */
static inline const char *cell_take(const struct table *table, struct span rest, double *value) {
    char separator = table->separator;
    bool quoted = *rest.at == '"';
    const char *start = quoted ? spaces_skip(rest.at + 1, rest.end, 0) : rest.at;
    const char *after =
        number_parse(start, rest.end, (char)(quoted || separator != ',' ? table->point : '.'), value);
    if (!after) return NULL;
    const char *next = spaces_skip(after, rest.end, separator);
    if (quoted && (next == rest.end || *next != '"')) return NULL;
    if (quoted) next = spaces_skip(next + 1, rest.end, separator);
    if (next == rest.end || (next > after && is_comment_mark(*next) && *next != '%')) return next;
    if (separator) return *next == separator ? next + 1 : NULL;
    /* Fortran's fixed widths leave no space before a minus sign. */
    return next > after || (*next == '-' && has((struct span){start, after}, '.')) ? next : NULL;
}

/* Counts a row's numbers, and stores the first `room` of them. */
static enum status row_read(const struct table *table, struct span line, double *values, int64_t room,
                            int64_t *indent, int64_t *count, struct error *err) {
    *indent = *count = 0;
    if (table->has_labels) {
        bool quoted = false;
        for (; line.at < line.end && (quoted || *line.at != table->separator); line.at++)
            quoted ^= *line.at == '"';
    }
    for (int64_t empty = 0; (line.at = spaces_skip(line.at, line.end, table->separator)) < line.end;) {
        if (*line.at == '#' && *count > 0 && !is_spreadsheet_error(line)) break;
        if (*line.at == '!' && *count > 0) break;
        if (table->separator && SPAN_STARTS(line, "\"\"")) line.at += 2;
        if (line.at == line.end || (table->separator && *line.at == table->separator)) {
            line.at += line.at < line.end;
            *(*count ? &empty : indent) += 1;
            continue;
        }
        double value;
        const char *next = empty ? NULL : cell_take(table, line, &value);
        if (!next)
            return cell_refuse(table, (struct span){line.at, empty ? line.at : line.end}, *indent + *count,
                               err);
        if (*count < room) values[*count] = value;
        ++*count;
        line.at = next;
    }
    return OK;
}

static enum status row_store(void *context, int64_t row, struct span line, struct error *err) {
    struct table *table = context;
    int64_t indent, count;
    TRY(row_read(table, line, table->values ? table->values + row * table->columns : NULL,
                 table->values ? table->columns : 0, &indent, &count, err));
    bool is_last = row == table->rows - 1;
    if (is_last) table->last_row_count = count;
    if (indent == table->indent &&
        (count == table->columns || (is_last && !table->separator && count < table->columns)))
        return OK;
    return fail(err, ERR_INVALID,
                "has %lld numbers from column %lld on, and the first row has %lld from column %lld on",
                (long long)count, (long long)indent + 1, (long long)table->columns,
                (long long)table->indent + 1);
}

/* ---- What comes before the numbers. */

/* Whatever the dialect: how many words a line has, how many are numbers, and whether they run 0, 1, 2 as
 * pandas names columns. */
struct census {
    int64_t words, numbers;
    bool counts_up;
};

static struct census census_of(struct span line) {
    static const char marks[] = " \t,;|\"";
    struct census census = {.counts_up = true};
    for (const char *end; line.at < line.end && census.words < SAMPLE_ROWS;
         line.at = end + (end < line.end)) {
        for (end = line.at; end < line.end && !memchr(marks, *end, sizeof marks - 1);) end++;
        if (end == line.at) continue;
        if (census.words > 0 && (*line.at == '#' || *line.at == '!') && !is_spreadsheet_error(line)) break;
        double value;
        bool is_number = number_parse(line.at, end, '.', &value) != NULL;
        census.counts_up &= is_number && value == (double)census.words;
        census.words++;
        census.numbers += is_number;
    }
    return census;
}

/* R's write.table quotes the rows' labels, and gives them no heading. */
static char quoted_labels_separator(struct span header, struct lines after) {
    struct span row;
    if (!SPAN_STARTS(header, "\"") || !lines_next_record(&after, &row) || *row.at != '"') return 0;
    const char *close = memchr(row.at + 1, '"', (size_t)span_size(row) - 1);
    if (!close || row.end - close < 3 || !strchr(" ,;\t", close[1]) || close[2] == '"') return 0;
    int64_t quotes = 0, cells = 0;
    for (const char *at = header.at; at < header.end; at++) quotes += *at == '"';
    for (const char *at = close; at < row.end; at++) cells += *at == close[1];
    return (char)(quotes == 2 * cells ? close[1] : 0);
}

/* pandas and R's write.csv put the rows' labels in a first column, under an empty heading. */
static char labels_separator(struct span header, struct lines after) {
    char separator = quoted_labels_separator(header, after);
    if (separator) return separator;
    if (SPAN_STARTS(header, "\"\"")) header.at += 2;
    struct census census = census_of(header);
    struct span row;
    if (span_size(header) == 0 || !strchr(",;\t", *header.at) ||
        (census.numbers == census.words && !census.counts_up))
        return 0;
    return (char)(lines_next_record(&after, &row) && *row.at != *header.at ? *header.at : 0);
}

/* Leaves `lines` before the first row of numbers. Gives the line before it, or an empty one. */
static enum status header_skip(struct lines *lines, struct table *table, struct span *header,
                               struct error *err) {
    for (int skipped = 0; skipped < HEADER_LINES_MAX && !table->has_labels; skipped++) {
        struct lines after = *lines;
        struct span line;
        if (!lines_next_record(&after, &line)) break;
        struct census census = census_of(line);
        table->separator = labels_separator(line, after);
        table->has_labels = table->separator;
        if (!table->has_labels && 2 * census.numbers > census.words) return OK;
        *header = line;
        *lines = after;
    }
    if (table->has_labels) return OK;
    return fail(err, ERR_INVALID,
                "the file has no rows of numbers; send Matrix Market, .npy, .npz, CSV or columns of text");
}

bool table_has_labels(struct span text) {
    struct lines lines = lines_of(text);
    struct table table = {0};
    struct error unused;
    return header_skip(&lines, &table, &text, &unused) == OK && table.has_labels;
}

/* ---- The dialect. */

/* What the commas in the first rows look like. */
struct commas {
    int64_t rows, rows_with_one, rows_with_none;
    bool any_quoted, any_bare;
    bool any_separating;     /* cannot be a decimal mark, by what stands beside it */
    bool any_decimal;        /* cannot group thousands */
    bool any_ungrouped;      /* is like neither that of 1,234.5 nor that of 1.234,5 */
    bool any_point, any_gap; /* a gap is white space between two numbers, with no comma beside it */
};

static void comma_note(struct commas *commas, struct span line, const char *at, bool quoted) {
    const char *before = at, *after = at + 1;
    while (is_digit_at(line, before - 1)) before--;
    while (is_digit_at(line, after)) after++;
    *(quoted ? &commas->any_quoted : &commas->any_bare) = true;
    if (!quoted && (before == at || after == at + 1 || (after < line.end && *after == ',')))
        commas->any_separating = true;
    bool groups = after - at == 4 && at - before <= 3 && *before != '0' &&
                  (after == line.end || (*after | 0x20) != 'e');
    bool after_point = before > line.at && before[-1] == '.',
         before_point = after < line.end && *after == '.';
    if (after_point ? at - before != 3 || before_point : !groups) commas->any_ungrouped = true;
    if (!groups && (quoted || !commas->any_quoted)) commas->any_decimal = true;
}

static struct commas commas_survey(struct lines lines) {
    struct commas commas = {0};
    for (struct span line; commas.rows < SAMPLE_ROWS && lines_next_record(&lines, &line); commas.rows++) {
        int64_t bare = 0;
        bool quoted = false;
        for (const char *at = line.at; at < line.end && *at != '#' && *at != '!'; at++) {
            quoted ^= *at == '"';
            if (*at == ',') comma_note(&commas, line, at, quoted), bare += !quoted;
            commas.any_point |= *at == '.';
            if (!is_space(*at) || !is_digit_at(line, at - 1)) continue;
            const char *next = spaces_skip(at, line.end, 0);
            commas.any_gap |= is_digit_at(line, next) || (next < line.end && *next == '-');
        }
        commas.rows_with_one += bare == 1;
        commas.rows_with_none += bare == 0;
    }
    return commas;
}

static bool names_two_columns(struct span header) {
    const char *comma = memchr(header.at, ',', (size_t)span_size(header));
    return comma && !has((struct span){comma + 1, header.end}, ',');
}

/* Whether every gap in the row has a tab. Two tabs then mean an empty cell, as they do in a spreadsheet. */
static bool splits_on_tabs(struct span row) {
    bool any = false;
    for (const char *at = spaces_skip(row.at, row.end, 0), *gap; at < row.end; at = gap + (gap == at)) {
        gap = spaces_skip(at, row.end, 0);
        if (gap == row.end || is_comment_mark(*gap)) break;
        if (gap > at && !has((struct span){at, gap}, '\t')) return false;
        any |= gap > at;
    }
    return any || (span_size(row) > 0 && row.end[-1] == '\t');
}

static enum status dialect_settle(struct lines lines, struct span first, struct span header,
                                  struct table *table, struct contents *contents, struct error *err) {
    struct commas commas = commas_survey(lines);
    if (!table->separator && has(first, ';')) table->separator = ';';
    if (!table->separator && has(first, '|')) table->separator = '|';
    bool could_be_decimal = !commas.any_separating && !commas.any_point && !commas.any_quoted;
    bool one_or_none = commas.rows_with_one + commas.rows_with_none == commas.rows;
    if (!table->separator && commas.any_bare) {
        bool decimal = could_be_decimal &&
                       (commas.any_gap || (one_or_none && (commas.rows_with_none > 0 && commas.rows > 2)));
        table->separator = decimal ? 0 : ',';
        bool could_be_numbers = could_be_decimal || (!commas.any_separating && !commas.any_ungrouped);
        contents->may_be_one_column =
            !decimal && could_be_numbers && commas.rows_with_one == commas.rows && !names_two_columns(header);
    }
    if (!table->separator && splits_on_tabs(first)) table->separator = '\t';
    bool in_numbers = table->separator == ',' ? commas.any_quoted : commas.any_bare || commas.any_quoted;
    /* The first rows may all be whole numbers. */
    if (!in_numbers && table->separator == ';') in_numbers = has(lines.rest, ',') && !has(lines.rest, '.');
    table->point =
        in_numbers && (!commas.any_point || (table->separator == ';' && has(first, ','))) ? ',' : '.';
    if (table->point == '.' || table->separator == ';' || commas.any_decimal) return OK;
    return fail(err, ERR_INVALID,
                "from line %lld on, each comma is followed by three digits, as in 1,234, so it may be a "
                "decimal mark or group thousands; save the file with decimal points and no grouping",
                (long long)lines.number + 1);
}

enum status table_read(struct run *run, struct arena *arena, struct span text, struct contents *contents) {
    struct lines lines = lines_of(text);
    struct table table = {0};
    struct span header = {text.at, text.at};
    TRY(header_skip(&lines, &table, &header, run->err));
    contents->header_line = lines.number;
    struct lines after_first = lines;
    struct span first;
    lines_next_record(&after_first, &first);
    TRY(dialect_settle(lines, first, header, &table, contents, run->err));
    if (row_read(&table, first, NULL, 0, &table.indent, &table.columns, run->err) != OK)
        return fail(run->err, ERR_INVALID, "line %lld: %s", (long long)after_first.number, run->err->detail);
    struct heading_context below = {
        .separator = table.separator, .columns = table.columns, .has_labels = table.has_labels};
    if (heading_may_be_data(header, below)) return heading_refuse(header, lines.number, run->err);

    SCRATCH(scratch, arena);
    struct records records;
    TRY(records_count(run, &scratch, lines, &records));
    table.rows = records.count;
    /* With more cells than bytes some row is short, and parsing only has to find it. */
    if (table.columns <= 2 * span_size(text) / table.rows)
        TRY(ALLOC(arena, table.values, table.rows * table.columns));
    TRY(records_parse(run, &records, row_store, &table));
    contents->dense = (struct array){.rank = 2, .shape = {table.rows, table.columns}, .data = table.values};
    if (table.last_row_count < table.columns)
        contents->dense = array_vector(DTYPE_FLOAT64, table.values,
                                       (table.rows - 1) * table.columns + table.last_row_count);
    contents->may_be_wrapped = !table.separator;
    return OK;
}

/* ---- A list whose lines may have any lengths. */

struct list {
    struct table table;
    int64_t *starts; /* of each line; or until there are values, its length */
};

static enum status list_line_read(void *context, int64_t row, struct span line, struct error *err) {
    struct list *list = context;
    int64_t indent, count;
    if (!list->table.values)
        return row_read(&list->table, line, NULL, 0, &indent, &list->starts[row + 1], err);
    return row_read(&list->table, line, list->table.values + list->starts[row],
                    list->starts[row + 1] - list->starts[row], &indent, &count, err);
}

enum status table_list_read(struct run *run, struct arena *arena, struct lines lines, double **values,
                            int64_t *count) {
    SCRATCH(scratch, arena);
    struct list list = {0};
    struct records records;
    struct lines after_first = lines;
    struct span none = {lines.rest.at, lines.rest.at}, first = none;
    lines_next_record(&after_first, &first);
    TRY(dialect_settle(lines, first, none, &list.table, &(struct contents){0}, run->err));
    TRY(records_count(run, &scratch, lines, &records));
    TRY(ALLOC(&scratch, list.starts, records.count + 1));
    TRY(records_parse(run, &records, list_line_read, &list));
    list.starts[0] = 0;
    for (int64_t row = 0; row < records.count; row++) list.starts[row + 1] += list.starts[row];
    *count = list.starts[records.count];
    TRY(ALLOC(arena, list.table.values, *count));
    *values = list.table.values;
    return records_parse(run, &records, list_line_read, &list);
}
